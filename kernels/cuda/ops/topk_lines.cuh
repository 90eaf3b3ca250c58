// How `topk` reads its input. A line is a row, a column or the whole array, and a node is 16
// neighbouring values of a line, which one thread holds. Each value is read as an unsigned key, and
// a better value has a greater key whatever the type and the direction are.
#pragma once

#include "kernels/cuda/core/builder.cuh"

namespace gr::topk {

constexpr unsigned kNodeSize = 16;
constexpr unsigned kPackSize = 4; // A node is loaded in packs of this many values.

template <class Key>
constexpr Key kTopBit = Key{1} << (8 * sizeof(Key) - 1);

// The type that values are loaded as, for their bits. It widens 16-bit floats.
template <class Key>
using Loaded = std::conditional_t<sizeof(Key) == 4, float, int64_t>;

template <class Key>
struct Node {
    Key keys[kNodeSize]; // These are zero where the node lies outside its line.
    unsigned present;    // A bit for each key that lies inside.
    int64_t first;       // The position of keys[0].

    __device__ Key best() const
    {
        Key best = 0;
#pragma unroll
        for (Key key : keys)
            best = max(best, key);
        return best;
    }

    // Returns a bit for each key that is present and passes the test.
    template <class Test>
    __device__ unsigned where(Test test) const
    {
        unsigned passed = 0;
#pragma unroll
        for (unsigned i = 0; i < kNodeSize; i++)
            if (test(keys[i]))
                passed |= 1U << i;
        return passed & present;
    }
};

struct Lines {
    Values values;
    uint64_t count, length;
    unsigned size; // The size of a value in bytes.
    bool are_columns, prefers_smallest;
    // Each line's first node starts up to a pack before the line, so that all nodes are aligned.
    bool aligns_nodes;

    // This does not depend on the address, so a line's last node may be empty.
    __host__ __device__ uint64_t nodes() const
    {
        return divide_up(length + (aligns_nodes ? kPackSize - 1 : 0), kNodeSize);
    }

    __device__ uint64_t element(uint64_t line, uint64_t position) const
    {
        return are_columns ? position * count + line : line * length + position;
    }

    template <class Key>
    __device__ Key key_at(uint64_t line, uint64_t position) const
    {
        Loaded<Key> value[1][1];
        Key key[1];
        load(
            as_loaded<Key>(), true, [&](int, int) { return element(line, position); }, Always{},
            value);
        make_keys(value, key);
        return key[0];
    }

    template <class Key>
    __device__ __forceinline__ Node<Key> node_at(uint64_t line, uint64_t number) const
    {
        unsigned skew = are_columns ? 0 : past_pack(line * length);
        Node<Key> node;
        node.first = int64_t(number * kNodeSize) - (aligns_nodes ? skew : 0);
        auto begin = unsigned(max<int64_t>(-node.first, 0));
        auto end = unsigned(min<int64_t>(max<int64_t>(length - node.first, 0), kNodeSize));
        node.present = (1U << end) - (1U << begin);

        uint64_t start = element(line, node.first);
        uint64_t step = are_columns ? count : 1;
        bool packed = !are_columns && (aligns_nodes || skew == 0) && (begin | end) % kPackSize == 0;
        Loaded<Key> loaded[kNodeSize / kPackSize][kPackSize];
        load(
            as_loaded<Key>(), packed,
            [&](int u, int j) { return start + (u * kPackSize + j) * step; },
            [&](int u, int j) { return (node.present >> (u * kPackSize + j) & 1) != 0; }, loaded);
        make_keys(loaded, node.keys);
        if (end - begin != kNodeSize) {
#pragma unroll
            for (unsigned i = 0; i < kNodeSize; i++)
                node.keys[i] = node.present >> i & 1 ? node.keys[i] : 0;
        }
        return node;
    }

private:
    // How many values lie between an element and the last address that is aligned for a pack.
    __device__ unsigned past_pack(uint64_t at) const
    {
        return unsigned((reinterpret_cast<uintptr_t>(values.data) >> (__ffs(int(size)) - 1)) + at) %
               kPackSize;
    }

    template <class Key>
    __device__ Values as_loaded() const
    {
        gpureduce_dtype narrow = size == 4 ? GPUREDUCE_F32 : values.dtype;
        return {values.data, sizeof(Key) == 8 ? GPUREDUCE_I64 : narrow, false};
    }

    // A float's key is its distance from -inf, counted in representable values. Both zeros then
    // have the same key, and NaNs of either sign wrap around to lie above +inf.
    template <class Key, int U, int V>
    __device__ __forceinline__ void make_keys(const Loaded<Key> (&loaded)[U][V],
                                              Key (&keys)[U * V]) const
    {
        constexpr Key kInfinity = sizeof(Key) == 4 ? 0x7f800000 : Key(0x7ffULL << 52);
        Key flip = prefers_smallest ? ~Key{0} : 0;
        if (DtypesOfI64::has(values.dtype)) {
#pragma unroll
            for (int i = 0; i < U * V; i++)
                keys[i] = same_bits<Key>(loaded[i / V][i % V]) ^ kTopBit<Key> ^ flip;
            return;
        }
#pragma unroll
        for (int i = 0; i < U * V; i++) {
            auto bits = same_bits<Key>(loaded[i / V][i % V]);
            Key distance = kInfinity + (bits < kTopBit<Key> ? bits : kTopBit<Key> - bits);
            keys[i] = min<Key>(distance, 2 * kInfinity + 1) ^ flip;
        }
    }
};

// A job's input and its results, which are lines of length k that lie as those of x do.
struct Selection {
    Lines x;
    void *out;
    int64_t *positions;
    unsigned k;
    bool has_positions;

    // The value is copied from x, because a key has lost the sign of a zero and a NaN's payload.
    __device__ void put(uint64_t line, unsigned rank, uint64_t position) const
    {
        uint64_t from = x.element(line, position);
        uint64_t to = x.are_columns ? rank * x.count + line : line * k + rank;
        if (x.size == 2)
            copy<uint16_t>(to, from);
        else if (x.size == 4)
            copy<uint32_t>(to, from);
        else
            copy<uint64_t>(to, from);
        if (has_positions)
            positions[to] = int64_t(position);
    }

private:
    template <class Bits>
    __device__ void copy(uint64_t to, uint64_t from) const
    {
        static_cast<Bits *>(out)[to] = static_cast<const Bits *>(x.values.data)[from];
    }
};

} // namespace gr::topk
