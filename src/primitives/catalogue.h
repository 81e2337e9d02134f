// Every primitive that there is. A back end that implements these runs all of Jiffy.
//
// Each entry is a family: a class in this folder, whose header says what it computes. Everything
// else that users call is made of these, or is a view, which computes nothing.
//
// Some entries could be composites, and are here for speed alone: `short_dots`, `interpolation`,
// `triangle`, the repairs and `recurrence` each spare passes over memory or many small calls.
#pragma once

#include <cstdint>

namespace jiffy {

enum class PrimitiveKind : uint8_t {
  // Making and copying: creation.h, copy.h
  integer_range,  // arange
  float_range,    // arange, linspace
  copy,           // copy, astype, assignment; zeros and full, as copies of one number
  transfer,       // to another device. The core runs it, so no back end is asked

  // Element by element: elementwise.h
  elementwise,

  // Along axes: reduction.h
  reduction,  // sum, max, argmax, cumsum and their kin

  // Normalising, ordering and counting: softmax.h, ordering.h, statistics.h
  softmax,           // softmax, log_softmax, logsumexp
  sort,              // sort, argsort, partition, the positions of topk
  take_sorted,       // the elements at positions that a sort gave
  order_statistics,  // the elements of given ranks, for medians and quantiles
  search,            // searchsorted, digitize, isin
  bincount,          // also histograms
  interpolation,

  // By position: indexing.h
  gather,       // x[indices], take
  scatter,      // x[indices] = values, scatter_add
  bound_index,  // checks, wraps or clips indices
  nonzero,      // the coordinates of a given number of nonzero elements

  // Arranging: arranging.h
  concat,    // concat, stack, roll, insert
  repeat,    // each entry by a count of its own: repeat, compress, delete
  triangle,  // tril, triu

  // Sums of products: products.h, convolution.h
  matmul,
  short_dots,    // many dot products of a few terms each
  sliding_dots,  // correlate, convolve
  convolution,   // conv1d, conv2d and their two transposes

  // On each matrix of a stack: linalg.h
  solve,            // solve, solve_triangular
  matrix_function,  // inv, cholesky, det, cofactors
  decomposition,    // qr, svd, eigh, eig, slogdet
  ties,             // which eigenvalues are too close together to determine their vectors

  // Redoing the rare lanes that left the range of the floats: norm_repair.h
  norm_repair,
  norm_gradient_repair,

  // Random numbers: random.h
  advance,      // takes positions in a generator's stream
  draw,         // every distribution
  pick,         // positions chosen by weights
  gamma_slope,  // a gamma variate's derivative by its shape

  // Training: update.h
  update,  // an optimiser's step on one parameter, or polyak's

  // Ragged rows: segments.h, recurrence.h
  segment_reduction,    // any reduction or scan, within each segment
  segment_copy,         // repeats, reverses or permutes entries of the first axis
  segment_product,      // a matrix times a vector in each segment
  recurrence,           // one direction of one recurrent layer
  recurrence_gradient,  // its backward sweep

  // Made by the compiler: fused.h
  fused,  // a group of elementwise calls and row reductions. A back end may decline it

  // Control flow: control.h. A program runs the first two, so no back end is asked
  loop,    // scan, fori_loop, while_loop
  branch,  // cond, switch
  push,    // keeps a step's value for the gradient
  pop,

  // Effects: require.h, host_callback.h
  require,        // raises unless a condition holds
  require_range,  // raises unless values lie in an interval, and names one that does not
  host_callback,  // code outside the library, such as a message between ranks

  count
};

}  // namespace jiffy
