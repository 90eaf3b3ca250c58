// Reading the rows of a table as f32, whether they are stored as floats or as quantised codes.
//
// A team of lanes reads one band of a row's columns. Each lane has kPacks packs of kWidth
// neighbouring columns, and neighbouring lanes have neighbouring packs. There is a reader for each
// way of storing a row, which splits the work in two so that kBatch rows can be in flight:
//   load    issues the loads for a lane's columns of a row. A null row reads as zeros.
//   decode  turns what was loaded into value j of one pack.
#pragma once

#include "kernels/cuda/core/values.cuh"
#include "proto/job/quantise.h"

namespace gr {

constexpr unsigned kBandCols = 128, kMaxLaneValues = 8;

// Where the packs of one lane start.
struct LaneColumns {
    uint32_t first, step;
    uint32_t row_cols; // Columns from this one on do not exist.

    __device__ uint32_t at(int pack) const { return first + pack * step; }

    // A lane that has no first pack does not read at all.
    __device__ bool has(int pack) const { return pack == 0 || at(pack) < row_cols; }
};

// Floats that are read in packs of 16 bytes, or one by one.
template <class T, bool kPacked>
struct FloatReader {
    static constexpr int kWidth = kPacked ? 16 / sizeof(T) : 1, kPacks = kPacked ? 1 : 4;
    static constexpr int kBatch = kPacked ? (sizeof(T) == 4 ? 8 : 6) : sizeof(T) == 8 ? 2 : 4;
    using Stored = Pack<T, kWidth>;
    struct Loaded {
        WordsOf<Stored> packs[kPacks];
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        Loaded loaded;
#pragma unroll
        for (int p = 0; p < kPacks; p++)
            loaded.packs[p] = same_bits<WordsOf<Stored>>(load_if<T, kWidth>(
                row && columns.has(p), reinterpret_cast<const T *>(row) + columns.at(p)));
        return loaded;
    }

    static __device__ __forceinline__ float decode(const Loaded &loaded, int pack, int j)
    {
        return convert<float>(same_bits<Stored>(loaded.packs[pack]).at[j]);
    }
};

// Codes that are read in packs of eight, which take as many bytes as a row's scale and bias do.
template <gpureduce_dtype kDtype>
struct PackedCodeReader {
    static constexpr bool kIsInt8 = kDtype == GPUREDUCE_INT8;
    static constexpr int kWidth = 8, kPacks = 1, kBatch = kIsInt8 ? 6 : 10;
    static constexpr int kWords = kIsInt8 ? 2 : 1;
    using Words = Pack<uint32_t, kWords>;
    struct Loaded {
        Words codes, scaling;
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        auto load_at = [&](uint32_t column) {
            return load_if<uint32_t, kWords>(row, reinterpret_cast<const uint32_t *>(row) +
                                                      column / kWidth * kWords);
        };
        return {load_at(columns.first), load_at(columns.row_cols)};
    }

    // A byte under the exponent of 2^23 is that much more than the byte as a float. That takes two
    // quick instructions, where a conversion takes as long as eight.
    static __device__ __forceinline__ float byte_as_float(uint32_t word, int byte)
    {
        return __uint_as_float(__byte_perm(0x4b000000, word, 0x3214 + byte)) - 0x1p23F;
    }

    static __device__ __forceinline__ float decode(const Loaded &loaded, int /*unused*/, int j)
    {
        const uint32_t *words = loaded.codes.at;
        float code = kIsInt8 ? byte_as_float(words[j / 4 % kWords], j % 4)
                             : byte_as_float(words[0] >> j % 2 * 4 & 0x0f0f0f0f, j / 2);
        using Scaling = Pack<std::conditional_t<kIsInt8, float, __half>, 2>;
        auto [scale, bias] = same_bits<Scaling>(loaded.scaling).at;
        return fma(code, convert<float>(scale), convert<float>(bias));
    }
};

// Codes that have any alignment are read as bytes.
template <gpureduce_dtype kDtype>
struct CodeReader {
    static constexpr int kWidth = 1, kPacks = 4, kBatch = 2;
    static constexpr int kBits = kDtype == GPUREDUCE_INT8 ? 8 : 4;
    struct Loaded {
        uint32_t codes[kPacks];
        uint64_t scaling;
    };

    static __device__ __forceinline__ Loaded load(const char *row, LaneColumns columns)
    {
        const auto *bytes = reinterpret_cast<const uint8_t *>(row);
        Loaded loaded{};
#pragma unroll
        for (int p = 0; p < kPacks; p++)
            if (uint32_t bit = columns.at(p) * kBits; row && columns.has(p))
                loaded.codes[p] = bytes[bit / 8] >> bit % 8 & ((1U << kBits) - 1);
#pragma unroll
        for (unsigned at = 0; at < gr_row_bytes(kDtype, 0); at++)
            if (row)
                loaded.scaling |= uint64_t{bytes[columns.row_cols * kBits / 8 + at]} << 8 * at;
        return loaded;
    }

    static __device__ __forceinline__ float decode(const Loaded &loaded, int pack, int /*unused*/)
    {
        return gr_value_of_code(gr_unpack_scaling(kDtype, loaded.scaling), loaded.codes[pack]);
    }
};

// How a band of a table's rows is read.
struct RowFormat {
    gpureduce_dtype dtype;
    uint32_t row_cols;
    uint32_t first_col, cols; // A table that ends before the band has no columns in it.
    bool packed;              // The rows are aligned for a reader of packs.
    uint8_t log_lanes;        // of a team
    uint8_t log_team_values;  // Some of a team's values may lie beyond the band's end.

    static __device__ __forceinline__ RowFormat of(const void *rows, gpureduce_dtype dtype,
                                                   uint32_t row_cols, uint32_t band)
    {
        RowFormat format{dtype, row_cols, band * kBandCols};
        format.cols = min(row_cols - min(format.first_col, row_cols), kBandCols);
        unsigned width = dtype == GPUREDUCE_F32 ? 4 : 8;
        unsigned bytes = dtype == GPUREDUCE_INT4 ? 4 : dtype == GPUREDUCE_INT8 ? 8 : 16;
        format.packed =
            (row_cols & (width - 1)) == 0 && (reinterpret_cast<uintptr_t>(rows) & (bytes - 1)) == 0;
        format.with_reader([&](auto reader) {
            constexpr unsigned kValues = reader.kWidth * reader.kPacks;
            format.log_lanes = 32 - __clz(int((max(format.cols, 1U) - 1) / kValues));
            format.log_team_values = format.log_lanes + __popc(kValues - 1);
        });
        return format;
    }

    template <class Use>
    __device__ __forceinline__ void with_reader(Use use) const
    {
        auto use_either = [&](auto of_packs, auto other) { packed ? use(of_packs) : use(other); };
        if (dtype == GPUREDUCE_F32)
            use_either(FloatReader<float, true>{}, FloatReader<float, false>{});
        else if (dtype == GPUREDUCE_INT8)
            use_either(PackedCodeReader<GPUREDUCE_INT8>{}, CodeReader<GPUREDUCE_INT8>{});
        else if (dtype == GPUREDUCE_INT4)
            use_either(PackedCodeReader<GPUREDUCE_INT4>{}, CodeReader<GPUREDUCE_INT4>{});
        else if (dtype == GPUREDUCE_F16)
            use_either(FloatReader<__half, true>{}, FloatReader<__half, false>{});
        else if (dtype == GPUREDUCE_BF16)
            use_either(FloatReader<__nv_bfloat16, true>{}, FloatReader<__nv_bfloat16, false>{});
        else
            use(FloatReader<double, false>{});
    }

    __device__ LaneColumns lane_columns(unsigned width) const
    {
        unsigned member = threadIdx.x & ((1U << log_lanes) - 1);
        return {first_col + member * width, width << log_lanes, row_cols};
    }
};

} // namespace gr
