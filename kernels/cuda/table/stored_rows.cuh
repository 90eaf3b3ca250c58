// Reading the rows of a table as f32, whether they are stored as floats or as quantised codes.
//
// A team of lanes reads one band of a row's columns. There is a reader for each way of storing a
// row, which splits the work in two so that a batch of rows can be in flight:
//   load    issues the loads for a lane's columns of a row. A null row reads as zeros.
//   decode  turns what was loaded into the lane's kValues values.
#pragma once

#include "kernels/cuda/core/values.cuh"
#include "proto/job/quantise.h"

namespace gr {

constexpr unsigned kBandCols = 128, kMaxLaneValues = 8;

// The columns of one lane, which are `step` apart.
struct LaneColumns {
    uint32_t first, step;
    uint32_t row_cols; // Columns from this one on do not exist.

    __device__ uint32_t at(int j) const { return first + j * step; }
};

// How a band of a table's rows is read.
struct RowFormat {
    gpureduce_dtype dtype;
    uint32_t row_cols;
    uint32_t first_col, cols; // A table that ends before the band has no columns in it.
    // A lane has neighbouring columns, which are aligned for one vector load. Otherwise
    // neighbouring lanes have neighbouring columns.
    bool packed;
    uint8_t log_values, log_lanes; // A team has so many lanes, each with so many values.

    static __device__ __forceinline__ RowFormat of(const void *rows, gpureduce_dtype dtype,
                                                   uint32_t row_cols, uint32_t band)
    {
        RowFormat format{dtype, row_cols, band * kBandCols};
        format.cols = min(row_cols - min(format.first_col, row_cols), kBandCols);
        unsigned log_pack = dtype == GPUREDUCE_F32 ? 2 : 3;
        unsigned pack_bytes = dtype == GPUREDUCE_INT4 ? 4 : dtype == GPUREDUCE_INT8 ? 8 : 16;
        format.packed = dtype != GPUREDUCE_F64 && row_cols % (1U << log_pack) == 0 &&
                        (reinterpret_cast<uintptr_t>(rows) & (pack_bytes - 1)) == 0;
        format.log_values = format.packed ? log_pack : 2;
        format.log_lanes = 32 - __clz(int((max(format.cols, 1U) - 1) >> format.log_values));
        return format;
    }

    // The log2 of the values that a team holds, some of which may lie beyond the band's end.
    __device__ unsigned log_team_values() const { return log_lanes + log_values; }

    __device__ LaneColumns lane_columns() const
    {
        unsigned member = threadIdx.x & ((1U << log_lanes) - 1);
        return packed ? LaneColumns{first_col + (member << log_values), 1, row_cols}
                      : LaneColumns{first_col + member, 1U << log_lanes, row_cols};
    }
};

template <class T>
struct PackedFloats {
    static constexpr int kValues = 16 / sizeof(T), kBatch = 8;
    using Loaded = Pack<uint32_t, 4>;

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        return load_if<uint32_t, 4>(
            row, reinterpret_cast<const uint32_t *>(row + columns.first * sizeof(T)));
    }

    static __device__ __forceinline__ void decode(const Loaded &loaded, float (&values)[kValues])
    {
#pragma unroll
        for (int j = 0; j < kValues; j++)
            values[j] = convert<float>(same_bits<Pack<T, kValues>>(loaded).at[j]);
    }
};

template <class T>
struct LooseFloats {
    static constexpr int kValues = 4, kBatch = sizeof(T) == 8 ? 2 : 4;
    struct Loaded {
        T at[kValues];
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        Loaded loaded;
#pragma unroll
        for (int j = 0; j < kValues; j++)
            loaded.at[j] = load_if<T, 1>(row && columns.at(j) < columns.row_cols,
                                         reinterpret_cast<const T *>(row) + columns.at(j))
                               .at[0];
        return loaded;
    }

    static __device__ __forceinline__ void decode(const Loaded &loaded, float (&values)[kValues])
    {
#pragma unroll
        for (int j = 0; j < kValues; j++)
            values[j] = convert<float>(loaded.at[j]);
    }
};

// Eight codes take as many bytes as a row's scale and bias do, in either type.
template <gpureduce_dtype kDtype>
struct PackedCodes {
    static constexpr int kValues = 8, kBatch = 8, kWords = kDtype == GPUREDUCE_INT8 ? 2 : 1;
    struct Loaded {
        Pack<uint32_t, kWords> codes, scaling;
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        auto load_at = [&](uint32_t column) {
            return load_if<uint32_t, kWords>(row, reinterpret_cast<const uint32_t *>(row) +
                                                      column / kValues * kWords);
        };
        return {load_at(columns.first), load_at(columns.row_cols)};
    }

    // A byte under the exponent of 2^23 is that much more than the byte as a float. That takes two
    // instructions of the full rate, where a conversion runs at an eighth of it.
    static __device__ __forceinline__ float byte_as_float(uint32_t word, int byte)
    {
        return __uint_as_float(__byte_perm(0x4b000000, word, 0x3214 + byte)) - 0x1p23F;
    }

    static __device__ __forceinline__ float code(const Loaded &loaded, int j)
    {
        if constexpr (kDtype == GPUREDUCE_INT8)
            return byte_as_float(loaded.codes.at[j / 4], j % 4);
        else
            return byte_as_float(loaded.codes.at[0] >> j % 2 * 4 & 0x0f0f0f0f, j / 2);
    }

    static __device__ __forceinline__ void decode(const Loaded &loaded, float (&values)[kValues])
    {
        using Stored = std::conditional_t<kDtype == GPUREDUCE_INT8, float, __half>;
        auto [scale, bias] = same_bits<Pack<Stored, 2>>(loaded.scaling).at;
#pragma unroll
        for (int j = 0; j < kValues; j++)
            values[j] = fma(code(loaded, j), convert<float>(scale), convert<float>(bias));
    }
};

// Rows of codes that have any alignment are read as bytes.
template <gpureduce_dtype kDtype>
struct LooseCodes {
    static constexpr int kValues = 4, kBatch = 2, kBits = kDtype == GPUREDUCE_INT8 ? 8 : 4;
    struct Loaded {
        uint32_t codes[kValues];
        uint64_t scaling;
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        const auto *bytes = reinterpret_cast<const uint8_t *>(row);
        Loaded loaded{};
#pragma unroll
        for (int j = 0; j < kValues; j++)
            if (uint32_t bit = columns.at(j) * kBits; row && columns.at(j) < columns.row_cols)
                loaded.codes[j] = bytes[bit / 8] >> bit % 8 & ((1U << kBits) - 1);
#pragma unroll
        for (unsigned at = 0; at < gr_row_bytes(kDtype, 0); at++)
            if (row)
                loaded.scaling |= uint64_t{bytes[columns.row_cols * kBits / 8 + at]} << 8 * at;
        return loaded;
    }

    static __device__ __forceinline__ void decode(const Loaded &loaded, float (&values)[kValues])
    {
        gr_scaling scaling = gr_unpack_scaling(kDtype, loaded.scaling);
#pragma unroll
        for (int j = 0; j < kValues; j++)
            values[j] = gr_value_of_code(scaling, loaded.codes[j]);
    }
};

// Calls `use` with the reader of that format.
template <class Use>
__device__ __forceinline__ void with_reader(const RowFormat &format, Use use)
{
    auto use_either = [&](auto packed, auto loose) { format.packed ? use(packed) : use(loose); };
    if (format.dtype == GPUREDUCE_F32)
        use_either(PackedFloats<float>{}, LooseFloats<float>{});
    else if (format.dtype == GPUREDUCE_INT8)
        use_either(PackedCodes<GPUREDUCE_INT8>{}, LooseCodes<GPUREDUCE_INT8>{});
    else if (format.dtype == GPUREDUCE_INT4)
        use_either(PackedCodes<GPUREDUCE_INT4>{}, LooseCodes<GPUREDUCE_INT4>{});
    else if (format.dtype == GPUREDUCE_F16)
        use_either(PackedFloats<__half>{}, LooseFloats<__half>{});
    else if (format.dtype == GPUREDUCE_BF16)
        use_either(PackedFloats<__nv_bfloat16>{}, LooseFloats<__nv_bfloat16>{});
    else
        use(LooseFloats<double>{});
}

} // namespace gr
