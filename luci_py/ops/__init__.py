"""The operators: their checks, shapes and lowering, and the footprints of their kernels.

The modules on the left register operators. Those on the right serve them. `registry` has the
decorators, `node` is what an operator sees of the compiler, and `scaling` turns scales into
integers; all groups use those three.

Pointwise and reducing
    unary, activations, quantize, cast       pointwise: uint8 as int8, requantization, checks
    binary, binary_nonlinear, compare        broadcasting: two operands over one output
    pool, reduce, running_sums               tables, q31: functions tabulated when compiling
    softmax, normalize
On the matrix core
    fully_connected, conv, transpose_conv    weights: from a layer's tensors to a `Matrix`
    batch_matmul, svdf                       windows: the geometry of filters and pools
                                             hybrid_conv, wide_conv, raw_sums: other weight types
Recurrent
    lstm                                     lstm_plain, lstm_general, lstm_general_integer: kernels
    gru                                      lstm_operands, gru_operands: which input is which
                                             recurrent: what both share; gru_node: makes a GRU
                                             training: the footprints of `luci_py.rnn`'s kernels
Moving data
    reshape, slicing, joining, permuting     views: strided views, and copies between them
    padding, blocks, gathering, resize       copying: the copy and fill kernels
                                             index_terms: what is known of run-time indices
Control and state
    control_flow, variables, streams
Custom codes
    detection, regions                       custom_options: their FlexBuffers options
    custom, custom_in_c: the user's own
"""
