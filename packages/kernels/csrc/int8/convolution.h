// Convolution of bytes with int8 weights, and the conversions to and from bytes, on plain buffers.
#pragma once

#include "../convolution.h"
#include "jobs.h"

namespace hypervox::int8 {

// `weights` is (map.volume, panels, kStartLines + words, kPanelColumns), and is read backwards if `mirrored`.
void convolve(Matrix<const uint8_t> features, const int32_t* weights, bool mirrored, const PairMap& map,
              const Epilogue& epilogue, int threads);

// Ends floats or bytes. It takes no residual.
template <class T>
void recode(Matrix<const T> values, const Epilogue& epilogue, int threads);

}  // namespace hypervox::int8
