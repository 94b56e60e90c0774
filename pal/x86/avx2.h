/* The vector loops on AVX2 and FMA. */
#ifndef PAL_X86_AVX2_H
#define PAL_X86_AVX2_H

#include <immintrin.h>

#define PAL_V_BYTES 32
#define PAL_V_QUAD_FLIP 0 /* avx2_quads.h flips for itself */
#define PAL_X86(name) _mm256_##name
typedef __m256i PalX86;
typedef __m128i PalX86Half;

#include "portable/sigmoid.h"
#include "x86/common.h"

/* Keeps a sum in its register. Given the intrinsic, GCC copies every sum at every step. */
PAL_INLINE PalV pal_avx2_accumulate(PalV sum, __m256i term) {
  __asm__("vpaddd %1, %0, %0" : "+x"(sum) : "x"(term));
  return sum;
}

PAL_INLINE PalV pal_v_dot_pairs(PalV sum, PalV x, PalV w) {
  return pal_avx2_accumulate(sum, PAL_X86_2(madd_epi16, x, w));
}

/* It can saturate, so only avx2_quads.h may use it. */
PAL_INLINE PalV pal_v_dot_quads(PalV sum, PalV x, PalV w) {
  return pal_v_dot_pairs(sum, (PalV)PAL_X86_2(maddubs_epi16, x, w), (PalV)pal_v_splat_s16(1));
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
  return (PalV)_mm256_broadcastsi128_si256(pal_x86_load_128(from));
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

/* An entry of the sigmoid table and the next, for every other one of eight indices. Plain loads
 * are faster than vpgatherdd on Zen 3. */
PAL_INLINE __m128i pal_avx2_four_entries(const PalVU16 *indices, int32_t first) {
  const uint16_t *table = pal_sigmoid_table;
  __m128i pairs = _mm_cvtsi32_si128(pal_v_load_word(table + (*indices)[first]));
  pairs = _mm_insert_epi32(pairs, pal_v_load_word(table + (*indices)[first + 2]), 1);
  pairs = _mm_insert_epi32(pairs, pal_v_load_word(table + (*indices)[first + 4]), 2);
  return _mm_insert_epi32(pairs, pal_v_load_word(table + (*indices)[first + 6]), 3);
}

PAL_INLINE PalVU32 pal_avx2_entry_pairs(const PalVU16 *indices, int32_t first) {
  return (PalVU32)_mm256_set_m128i(pal_avx2_four_entries(indices, first + 8),
                                   pal_avx2_four_entries(indices, first));
}

PAL_INLINE PalVEntries pal_v_sigmoid_entries(const PalVU16 *indices) {
  const PalVU32 even = pal_avx2_entry_pairs(indices, 0), odd = pal_avx2_entry_pairs(indices, 1);
  const PalVU16 value = (PalVU16)_mm256_blend_epi16((__m256i)even, (__m256i)(odd << 16), 0xAA);
  const PalVU16 next = (PalVU16)_mm256_blend_epi16((__m256i)(even >> 16), (__m256i)odd, 0xAA);
  const PalVEntries entries = {value, next - value};
  return entries;
}

#include "x86/avx2_quads.h"

#include "vector/loops.h"

#endif
