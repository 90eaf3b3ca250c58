/* Descriptions of GPUs, for tests that compile jobs without one. They are modelled on real cards,
 * and differ from an H100 in both directions. */
#ifndef GR_TESTS_SUPPORT_CARDS_H
#define GR_TESTS_SUPPORT_CARDS_H

#include "kernels/cuda/core/card.h"

static const gr_cuda_card gr_card_h100 = {132, 50 << 20, 227 << 10, true, false};
static const gr_cuda_card gr_card_h100_mig = {16, 6 << 20, 227 << 10, true, false};
static const gr_cuda_card gr_card_t4 = {40, 4 << 20, 64 << 10, false, false};
static const gr_cuda_card gr_card_b200 = {148, 126 << 20, 227 << 10, true, false};

#endif
