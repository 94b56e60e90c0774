"""A microcontroller-style interpreter for quantized TFLite and circle models."""
