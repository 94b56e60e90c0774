/* Non-maximum suppression that ranks only as many boxes as it needs, with a heap. */
#ifndef PAL_SUPPRESSION_H
#define PAL_SUPPRESSION_H

#include "kernels/regions.h"

typedef struct {
  float low[2], high[2]; /* x, then y */
} PalCorners;

typedef struct {
  int32_t box;
  float score;
} PalRanked;

/* A clamp that turns a NaN into `low`. */
PAL_INLINE float pal_confine(float value, float low, float high) {
  value = value > high ? high : value;
  return value > low ? value : low;
}

PAL_INLINE void pal_clip_side(PalCorners *box, int32_t axis, float limit) {
  box->low[axis] = pal_confine(box->low[axis], 0, limit);
  box->high[axis] = pal_confine(box->high[axis], 0, limit);
}

/* Intersection over union, where each side is longer by `margin`. */
static inline float pal_corners_overlap(const PalCorners *a, const PalCorners *b, float margin) {
  float own = 1, other = 1, both = 1;
  for (int32_t axis = 0; axis < 2; ++axis) {
    const float from = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
    const float to = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
    if (!(to >= from)) return 0;
    both *= to - from + margin;
    own *= a->high[axis] - a->low[axis] + margin;
    other *= b->high[axis] - b->low[axis] + margin;
  }
  return both > 0 ? both / (own + other - both) : 0;
}

PAL_INLINE int pal_outranks(PalRanked a, PalRanked b) {
  return a.score > b.score || (a.score == b.score && a.box < b.box);
}

static inline void pal_sift_down(PalRanked *heap, int32_t count, int32_t at) {
  const PalRanked sinking = heap[at];
  for (int32_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
    child += child + 1 < count && pal_outranks(heap[child + 1], heap[child]);
    if (!pal_outranks(heap[child], sinking)) break;
    heap[at] = heap[child];
  }
  heap[at] = sinking;
}

/* Returns how many are kept. They take the room that the heap gives up: the best is the last of
 * the `count`, and the others come before it. */
static inline int32_t pal_suppress(const PalSuppression *s, const PalCorners *boxes,
                                   PalRanked *ranking, int32_t count, float margin) {
  for (int32_t at = count / 2; at-- > 0;) pal_sift_down(ranking, count, at);
  int32_t kept = 0;
  for (int32_t left = count; left > 0 && count - left < s->considered && kept < s->kept;) {
    const PalRanked best = ranking[0];
    ranking[0] = ranking[--left];
    pal_sift_down(ranking, left, 0);
    int is_clear = 1;
    for (int32_t k = 1; k <= kept && is_clear; ++k) {
      const PalCorners *better = &boxes[ranking[count - k].box];
      is_clear = !(pal_corners_overlap(better, &boxes[best.box], margin) > s->overlap_threshold);
    }
    if (is_clear) ranking[count - ++kept] = best;
  }
  return kept;
}

#endif
