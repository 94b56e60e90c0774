/* The vector loops on AVX2 and FMA. */
#ifndef PAL_X86_AVX2_H
#define PAL_X86_AVX2_H

#include <immintrin.h>

#define PAL_V_BYTES 32
#define PAL_V_TILE_ROWS 6
#define PAL_V_QUAD_FLIP 0
#define PAL_X86(name) _mm256_##name
typedef __m256i PalX86;
typedef __m128i PalX86Half;

#include "portable/sigmoid.h"
#include "x86/common.h"

/* Keeps a sum in its register. Left free, compilers reorder the additions and spill. */
PAL_INLINE PalV pal_avx2_accumulate(PalV sum, __m256i term) {
  sum = pal_v_wrap_add(sum, (PalV)term);
  __asm__("" : "+x"(sum));
  return sum;
}

PAL_INLINE PalV pal_v_dot_pairs(PalV sum, PalV x, PalV w) {
  return pal_avx2_accumulate(sum, PAL_X86_2(madd_epi16, x, w));
}

/* vpmaddubsw saturates at 32767. With the sign of x moved to w, a pair is at most 2 * 128 * 127.
 * The packer keeps weights of -128, which have no negative, away from here. */
PAL_INLINE PalV pal_v_dot_quads(PalV sum, PalV x, PalV w) {
  const __m256i pairs =
      _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)x), PAL_X86_2(sign_epi8, w, x));
  return pal_avx2_accumulate(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

PAL_INLINE PalV pal_v_low_and_high_words(PalVU64 even, PalVU64 odd) {
  return (PalV)_mm256_blend_epi32((__m256i)even, (__m256i)odd, 0xAA);
}

/* The magnitude is 0 wherever `sign` is. */
PAL_INLINE PalV pal_v_copy_sign(PalV magnitude, PalV sign) {
  return (PalV)PAL_X86_2(sign_epi32, magnitude, sign);
}

PAL_INLINE void pal_v_unzip(PalV sums[2]) {
  const __m256i a = (__m256i)sums[0], b = (__m256i)sums[1];
  sums[0] = (PalV)_mm256_permute2x128_si256(a, b, 0x20);
  sums[1] = (PalV)_mm256_permute2x128_si256(a, b, 0x31);
}

PAL_INLINE PalV pal_v_extend_s8(const void *from) {
  int64_t bytes;
  memcpy(&bytes, from, sizeof bytes);
  return (PalV)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes));
}

PAL_INLINE PalV pal_v_repeat_128(const void *from) {
  return (PalV)_mm256_broadcastsi128_si256(pal_x86_load_half(from));
}

PAL_INLINE PalVS16 pal_v_unpack_s16(PalVS16 packed) {
  return (PalVS16)_mm256_permute4x64_epi64((__m256i)packed, 0xD8);
}

PAL_INLINE PalVHalf pal_v_narrow_s8(PalVS16 values) {
  const __m256i all = (__m256i)values;
  return (PalVHalf)_mm_packs_epi16(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
}

PAL_INLINE PalVHalf pal_v_unpack_s8(PalVS16 packed) {
  return (PalVHalf)_mm_shuffle_epi32((__m128i)pal_v_narrow_s8(packed), 0xD8);
}

/* One 32-bit load brings an entry and the next. Entry 255 has no next, so it is 254's. */
PAL_INLINE PalVEntries pal_v_sigmoid_entries(PalVU16 index) {
  const PalVU32 inner = (PalVU32)PAL_X86_2(min_epu16, index, pal_v_splat_s16(254));
  const int *table = (const int *)(const void *)pal_sigmoid_table;
  const PalVU32 even = (PalVU32)_mm256_i32gather_epi32(table, (__m256i)(inner & 0xFFFF), 2);
  const PalVU32 odd = (PalVU32)_mm256_i32gather_epi32(table, (__m256i)(inner >> 16), 2);
  const PalVU16 value = (PalVU16)_mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), 0xAA) +
                        (index - (PalVU16)inner);
  const PalVU16 next = (PalVU16)_mm256_blend_epi16((__m256i)(even >> 16), (__m256i)odd, 0xAA);
  const PalVEntries entries = {value, next - value};
  return entries;
}

#include "vector/loops.h"

#endif
