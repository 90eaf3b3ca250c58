// Reads each device's properties once, and keeps them for the life of the process.
#include "kernels/cuda/core/card.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace gr {

// As an inline variable this would be a unique symbol, which the static library cannot hide.
constexpr gr_cuda_card kReferenceCard{132, 50 << 20, 227 << 10, true, false};

namespace {

constexpr int kMaxDevices = 64;

constexpr gr_cuda_card without_optional_features(const gr_cuda_card &card)
{
    return {card.sm_count, card.l2_bytes, GR_CUDA_DEFAULT_SHARED, false, true};
}

constexpr gr_cuda_card kUnknownCard = without_optional_features(kReferenceCard);

// This is never launched. Its attributes tell which build of the kernels a device runs.
__global__ void probe_kernel() {}

bool portable_paths_requested()
{
    const char *value = getenv("GPUREDUCE_PORTABLE");
    return value && strcmp(value, "1") == 0;
}

bool read_attribute(int device, cudaDeviceAttr attribute, uint32_t &value)
{
    int read = 0;
    if (cudaDeviceGetAttribute(&read, attribute, device) != cudaSuccess || read <= 0)
        return false;
    value = uint32_t(read);
    return true;
}

bool read_card(int device, gr_cuda_card &card)
{
    cudaFuncAttributes probe;
    if (!read_attribute(device, cudaDevAttrMultiProcessorCount, card.sm_count) ||
        !read_attribute(device, cudaDevAttrL2CacheSize, card.l2_bytes) ||
        !read_attribute(device, cudaDevAttrMaxSharedMemoryPerBlockOptin, card.shared_bytes) ||
        cudaFuncGetAttributes(&probe, probe_kernel) != cudaSuccess)
        return false;
    // In code that the driver compiled from older PTX, pdl_wait() does nothing, so launches must
    // not overlap even though the device could overlap them.
    card.has_pdl = probe.ptxVersion >= 90;
    if (portable_paths_requested())
        card = without_optional_features(card);
    return true;
}

} // namespace
} // namespace gr

const gr_cuda_card *gr_cuda_current_card(void)
{
    static gr_cuda_card cards[gr::kMaxDevices];
    static std::atomic<bool> is_known[gr::kMaxDevices];
    static std::mutex reading;

    int device = 0;
    if (cudaGetDevice(&device) != cudaSuccess || device >= gr::kMaxDevices)
        return &gr::kUnknownCard;
    if (!is_known[device]) {
        std::scoped_lock lock(reading);
        if (!is_known[device] && !gr::read_card(device, cards[device]))
            return &gr::kUnknownCard;
        is_known[device] = true;
    }
    return &cards[device];
}
