/* The types that the client library, the daemon and the kernel library share.
 *
 * Every number here is ABI: enumerators are only ever appended, and a struct that opens with
 * `size` only ever grows at its end. docs/results.md gives each operation's meaning. */
#ifndef GPUREDUCE_TYPES_H
#define GPUREDUCE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of these headers. */
#define GPUREDUCE_VERSION_MAJOR 0
#define GPUREDUCE_VERSION_MINOR 2
#define GPUREDUCE_VERSION_PATCH 0
#define GPUREDUCE_VERSION "0.2.0"

#define GPUREDUCE_API __attribute__((visibility("default")))

/* The most `inputs` and `outputs` of one job. */
#define GPUREDUCE_MAX_INPUTS 8
#define GPUREDUCE_MAX_OUTPUTS 8
/* The most key columns of one `groupby` job. */
#define GPUREDUCE_MAX_KEYS 4
/* The largest `k` of a `topk` job. */
#define GPUREDUCE_MAX_K 1024
/* The most tables of one `lookup` job. */
#define GPUREDUCE_MAX_TABLES 256
/* The most jobs in one prepared chain. */
#define GPUREDUCE_MAX_CHAIN 16
/* The largest result that can come back inside a reply, in bytes. */
#define GPUREDUCE_MAX_INLINE 256

typedef enum gpureduce_status {
    GPUREDUCE_OK = 0,
    GPUREDUCE_INVALID = 1,          /* an argument breaks a rule of type, shape or range */
    GPUREDUCE_BAD_DATA = 2,         /* an index, offset, length or split is bad */
    GPUREDUCE_NO_MEMORY = 3,        /* host or device memory ran out */
    GPUREDUCE_LIMIT = 4,            /* a quota refused the request */
    GPUREDUCE_NOT_FOUND = 5,        /* no such name or handle */
    GPUREDUCE_EXISTS = 6,           /* the name is taken */
    GPUREDUCE_DENIED = 7,           /* the caller may not do that */
    GPUREDUCE_STALE = 8,            /* a handle no longer means what it did */
    GPUREDUCE_CANCELLED = 9,        /* the job was cancelled; its output is unspecified */
    GPUREDUCE_TIMEOUT = 10,         /* the wait ended, but the job goes on */
    GPUREDUCE_UNREACHABLE = 11,     /* no daemon answers at the socket */
    GPUREDUCE_DISCONNECTED = 12,    /* the daemon went away before it answered */
    GPUREDUCE_OUTCOME_UNKNOWN = 13, /* the same, and the request may have taken effect */
    GPUREDUCE_RESTARTED = 14,       /* device memory was lost when the daemon restarted */
    GPUREDUCE_DEVICE_FAULT = 15,    /* the GPU failed or hung */
    GPUREDUCE_PROTOCOL = 16,        /* a frame was malformed */
    GPUREDUCE_UNSUPPORTED = 17,     /* this daemon, back end or version lacks the feature */
    GPUREDUCE_SYSTEM = 18,          /* a system or driver call failed */
    GPUREDUCE_DAMAGED = 19 /* a persistent name's data is half written or cannot be loaded */
} gpureduce_status;

typedef enum gpureduce_dtype {
    GPUREDUCE_NONE = 0, /* the array is absent */
    GPUREDUCE_F32 = 1,
    GPUREDUCE_F64 = 2,
    GPUREDUCE_F16 = 3,
    GPUREDUCE_BF16 = 4,
    GPUREDUCE_I32 = 5,
    GPUREDUCE_I64 = 6,
    GPUREDUCE_PLAN = 7, /* a sorted index, opaque: `rows` entries in `cols` groups */
    /* Quantised rows, in PyTorch's layout. A value is its unsigned code * scale + bias. */
    GPUREDUCE_INT8 = 8, /* a row is `cols` codes, and then an f32 scale and bias */
    GPUREDUCE_INT4 = 9  /* two codes a byte, the first in the low bits; an f16 scale and bias */
} gpureduce_dtype;

typedef enum gpureduce_operation {
    GPUREDUCE_REDUCE = 1,    /* x -> out, by `per` */
    GPUREDUCE_SCATTER = 2,   /* out[index[e]] op= weights[e] * x[gather[e]] */
    GPUREDUCE_SEGMENT = 3,   /* the same over contiguous groups: `offsets` or `lengths` */
    GPUREDUCE_GATHER = 4,    /* out[e] = x[index[e]] */
    GPUREDUCE_SOFTMAX = 5,   /* within the groups of `index`, `offsets` or `lengths`, or by `per` */
    GPUREDUCE_SCAN = 6,      /* running `op`, by `per`, restarting at `offsets` or `lengths` */
    GPUREDUCE_OFFSETS = 7,   /* split sizes in x -> `outputs` */
    GPUREDUCE_HISTOGRAM = 8, /* x -> out.rows equal bins over [lo, hi] */
    GPUREDUCE_BINCOUNT = 9,  /* x holds bin numbers -> out.rows bins */
    GPUREDUCE_COPY = 10,     /* out = x */
    GPUREDUCE_MAKE_PLAN = 11, /* index -> out, of type GPUREDUCE_PLAN */
    GPUREDUCE_SET = 12,       /* out[index[e]] = x[e], in the type of `out`, which may be keyed */
    GPUREDUCE_ADD = 13,       /* out[index[e]] += x[e], likewise */
    GPUREDUCE_LOOKUP = 14,    /* pools the rows of `tables` that bags of ids name */
    GPUREDUCE_DELETE = 15,    /* removes the keys in `index` from the keyed table `out` */
    GPUREDUCE_CONTAINS = 16,  /* out[e] = 1 if the keyed table x has the key index[e], else 0 */
    GPUREDUCE_KEYS = 17,      /* the keyed table x -> `count`, and its keys if there is an `out` */
    /* Only the daemon runs these. */
    GPUREDUCE_GROW = 18,      /* moves a keyed table into more room */
    GPUREDUCE_KEEP_ROWS = 19, /* copies the rows that a write is about to change */
    GPUREDUCE_UNDO_ROWS = 20, /* puts them back */
    GPUREDUCE_UNSORT = 21,    /* a plan -> the index that it was made of */
    /* The first `key_count` of `inputs` are keys, and the others are folded by them. outputs[k]
     * gets the distinct keys or the folds of inputs[k], sorted by key, and `count` the number of
     * groups. `out` may take each group's size, and `positions` each entry's group. */
    GPUREDUCE_GROUPBY = 22,
    GPUREDUCE_TOPK = 23,       /* the `k` best of x, by `per` -> out, and perhaps `positions` */
    GPUREDUCE_ROUTE = 24,      /* index -> the four `outputs` of gpureduce_route_output */
    GPUREDUCE_DOT = 25,        /* out[e, h] = head h of x[gather[e]] . head h of y[index[e]] */
    GPUREDUCE_HISTOGRAMDD = 26 /* bins the rows of x; inputs[k] holds the edges for column k */
} gpureduce_operation;

typedef enum gpureduce_operator {
    GPUREDUCE_SUM = 0,
    GPUREDUCE_MEAN = 1,
    GPUREDUCE_PROD = 2,
    GPUREDUCE_MIN = 3,
    GPUREDUCE_MAX = 4,
    GPUREDUCE_ARGMIN = 5,
    GPUREDUCE_ARGMAX = 6,
    GPUREDUCE_VAR = 7,
    GPUREDUCE_STD = 8,
    GPUREDUCE_LOGSUMEXP = 9,
    GPUREDUCE_WEIGHTED_MEAN = 10, /* lookup: the weighted sum over the sum of the weights */
    GPUREDUCE_COUNT = 11,
    GPUREDUCE_FIRST = 12,
    GPUREDUCE_LAST = 13
} gpureduce_operator;

/* What `reduce` folds, and what `scan`, `topk` and a dense `softmax` run along. */
typedef enum gpureduce_per {
    GPUREDUCE_WHOLE = 0,      /* every element, in row-major order */
    GPUREDUCE_PER_COLUMN = 1, /* down each column: NumPy's axis 0 */
    GPUREDUCE_PER_ROW = 2     /* along each row: NumPy's axis 1 */
} gpureduce_per;

/* Bits of gpureduce_job.flags. The bits from 16 up belong to the flags of other functions. */
enum {
    GPUREDUCE_DETERMINISTIC = 1 << 0, /* the same bits on every run */
    GPUREDUCE_ACCUMULATE = 1 << 1,    /* fold into what `out` holds, all or nothing */
    GPUREDUCE_SKIP_INVALID = 1 << 2,  /* drop entries whose index is out of range */
    GPUREDUCE_EXCLUSIVE = 1 << 3,     /* scan: leave each element out of its own result */
    GPUREDUCE_REVERSE = 1 << 4,       /* scan: run from the end */
    GPUREDUCE_RESET = 1 << 5,         /* copy: set x to `fill` in the same step */
    GPUREDUCE_ZERO_INVALID = 1 << 6,  /* lookup: an absent id reads as a row of zeros */
    GPUREDUCE_SKIP_PADDING = 1 << 7,  /* lookup: leave out every id that equals `padding` */
    GPUREDUCE_SKIP_NAN = 1 << 8,      /* leave every NaN out of its fold */
    GPUREDUCE_ELEMENTWISE = 1 << 9, /* scatter, gather: `index` has a row number for each element */
    GPUREDUCE_LOG = 1 << 10,        /* softmax: give the logarithms */
    GPUREDUCE_ZERO_MASKED = 1 << 11, /* softmax: a group that is all -inf gives zeros, not NaN */
    GPUREDUCE_SMALLEST = 1 << 12     /* topk: the smallest values are the best */
};

/* The bits of gpureduce_input.flags are GPUREDUCE_SKIP_NAN and this one. */
enum {
    GPUREDUCE_UNSIGNED = 1 << 27 /* This key column sorts as unsigned numbers. */
};

/* The places of a `route` job's results in `outputs`. Each is a vector of i32 or i64. */
typedef enum gpureduce_route_output {
    GPUREDUCE_ROUTE_COUNTS = 0,  /* how many ids each group has */
    GPUREDUCE_ROUTE_OFFSETS = 1, /* where each group starts in the order, and where the last ends */
    GPUREDUCE_ROUTE_ORDER = 2,   /* the positions of each group's ids, with -1 as padding */
    GPUREDUCE_ROUTE_INVERSE = 3  /* each position's place in the order */
} gpureduce_route_output;

/* Bits of gpureduce_put()'s `flags`. */
enum {
    GPUREDUCE_OTHERS_READ = 1 << 16,
    GPUREDUCE_OTHERS_WRITE = 1 << 17, /* This also lets other users read. */
    GPUREDUCE_IF_ABSENT = 1 << 18,    /* Return GPUREDUCE_EXISTS rather than replace an array. */
    /* The name outlives the daemon. A table does by default, given a state folder. */
    GPUREDUCE_PERSIST = 1 << 21,
    GPUREDUCE_NO_PERSIST = 1 << 22 /* A table does not, unless it replaces a name that does. */
};

/* More bits of gpureduce_entry.flags. */
enum {
    GPUREDUCE_TABLE = 1 << 19, /* The name is a table. */
    GPUREDUCE_KEYED = 1 << 20, /* The table's rows are found by 64-bit keys, not by number. */
    /* These describe a name that has GPUREDUCE_PERSIST. */
    GPUREDUCE_UNSAVED = 1 << 24,     /* It has changed since it was last saved. */
    GPUREDUCE_SAVE_FAILED = 1 << 25, /* The last attempt to save it failed. */
    GPUREDUCE_REFUSED = 1 << 26      /* It has no data, and opening it gives GPUREDUCE_DAMAGED. */
};

/* Bits of the `flags` of gpureduce_list_with() and gpureduce_remove_with(). */
enum {
    /* Reach the names of every user. Only root and the user that runs the daemon may. */
    GPUREDUCE_ALL_USERS = 1 << 23
};

typedef struct gpureduce_buffer gpureduce_buffer;

/* A dense row-major array; a vector has one column. It starts `offset` bytes into `buffer` if
 * that is set, and otherwise `offset` bytes after `data`, at a multiple of its element's size.
 * The array that stands for a keyed table has 0 rows, however many keys the table has. */
typedef struct gpureduce_array {
    void *data;
    gpureduce_buffer *buffer;
    uint64_t offset;
    uint64_t rows;
    uint64_t cols;
    gpureduce_dtype dtype;
    uint32_t reserved; /* zero */
} gpureduce_array;

/* One of a job's list of inputs. Only an aggregate of `groupby` has an `op` and a `ddof`. */
typedef struct gpureduce_input {
    gpureduce_array array; /* absent after the last input */
    gpureduce_operator op;
    uint32_t flags;
    uint32_t ddof;
    uint32_t reserved; /* zero */
} gpureduce_input;

/* One of a job's list of outputs. Only `offsets` takes more than the array, and gives
 * array[i + leading_zero] = (x[0] + ... + x[i]) * stride. */
typedef struct gpureduce_offsets_output {
    gpureduce_array array; /* absent after the last output */
    uint64_t stride;       /* 0 means 1 */
    uint32_t leading_zero; /* 0 or 1 */
    uint32_t reserved;     /* zero */
} gpureduce_offsets_output;

/* One operation on arrays. Zero is every field's default, and a field that the operation does not
 * take must stay zero. */
typedef struct gpureduce_job {
    uint32_t size; /* sizeof(gpureduce_job) */
    gpureduce_operation operation;
    gpureduce_operator op;
    gpureduce_per per;
    uint32_t flags;
    uint32_t ddof; /* var, std: the divisor is n - ddof */

    gpureduce_array x;
    gpureduce_array index;   /* i32 or i64; scatter and softmax also take a plan */
    gpureduce_array gather;  /* the row of x that each entry reads */
    gpureduce_array weights; /* a row for each entry; a column for each head of x */
    gpureduce_array offsets; /* groups + 1 values, rising from 0 to the number of entries */
    gpureduce_array lengths; /* one for each group, adding up to the number of entries */
    gpureduce_array out;
    gpureduce_array positions; /* optional i64 output; for min, max and topk, shaped as `out` */

    uint64_t groups; /* route, and softmax by an i32 or i64 index: its values are below this */
    double fill;     /* the result of an empty group or skipped row; what a reset leaves */
    double lo, hi;   /* histogram: the outer edges */
    uint64_t align;  /* offsets: every split is a multiple of this; 0 means 1 */
    gpureduce_offsets_output outputs[GPUREDUCE_MAX_OUTPUTS];

    /* One i64, which receives the length of a result that depends on the data. The rows of the
     * outputs are then its capacity, and those beyond the result become zero. */
    gpureduce_array count;
    const gpureduce_array *tables; /* lookup: the list is read before the job is sent */
    size_t table_count;
    int64_t padding; /* lookup: the id that GPUREDUCE_SKIP_PADDING leaves out */

    uint64_t pad_to;    /* offsets, route: round each size up to a multiple of this; 0 means 1 */
    uint64_t heads;     /* dot: the equal parts into which a row is divided; 0 means 1 */
    uint32_t k;         /* topk */
    uint32_t key_count; /* groupby */
    gpureduce_array y;  /* dot: the second matrix, of the type and width of x */
    gpureduce_input inputs[GPUREDUCE_MAX_INPUTS];
} gpureduce_job;

/* Which rule the data broke, and what gpureduce_fault.bound then holds. */
typedef enum gpureduce_fault_code {
    GPUREDUCE_FAULT_NONE = 0,
    GPUREDUCE_FAULT_INDEX = 1,           /* index[position]; the number of groups */
    GPUREDUCE_FAULT_GATHER = 2,          /* gather[position]; the rows of x */
    GPUREDUCE_FAULT_LOOKUP = 3,          /* index[position] of a `gather` job; the rows of x */
    GPUREDUCE_FAULT_BIN = 4,             /* x[position] of a `bincount` job; the bins */
    GPUREDUCE_FAULT_OFFSET_START = 5,    /* offsets[0] is not 0 */
    GPUREDUCE_FAULT_OFFSET_ORDER = 6,    /* offsets[position] falls; the offset before it */
    GPUREDUCE_FAULT_OFFSET_END = 7,      /* it passes the end, or the last is short; the entries */
    GPUREDUCE_FAULT_LENGTH_NEGATIVE = 8, /* lengths[position] */
    GPUREDUCE_FAULT_LENGTH_LONG = 9,     /* lengths[position] passes the end; the entries */
    GPUREDUCE_FAULT_LENGTH_SHORT = 10,   /* all `position` lengths make only `value`; the entries */
    GPUREDUCE_FAULT_SPLIT_NEGATIVE = 11, /* x[position] of an `offsets` job */
    GPUREDUCE_FAULT_SPLIT_ALIGN = 12,    /* the same; `align` */
    GPUREDUCE_FAULT_SPLIT_OVERFLOW = 13, /* the same; the first output that cannot hold it */
    GPUREDUCE_FAULT_ABSENT = 14,         /* index[position]; which of `tables` lacks it, or 0 */
    GPUREDUCE_FAULT_UNQUANTISABLE = 15,  /* row `position` of x has no finite scale and bias */
    GPUREDUCE_FAULT_CAPACITY = 16,       /* the result needs `value` rows; the rows that fit */
    GPUREDUCE_FAULT_PAIR = 17,           /* index[position] of a `dot` job; the rows of y */
    GPUREDUCE_FAULT_EDGE_ORDER = 18 /* edge `position` does not rise; which of `inputs` has it */
} gpureduce_fault_code;

/* The first bad value that a job met. All zero means none. */
typedef struct gpureduce_fault {
    uint32_t code; /* a gpureduce_fault_code: the status word */
    uint32_t lock; /* used by the kernels; callers ignore it */
    uint64_t position;
    int64_t value;
    int64_t bound;
    uint64_t open; /* used by the kernels; callers ignore it */
} gpureduce_fault;

/* A named array, as gpureduce_list() describes it. */
typedef struct gpureduce_entry {
    uint32_t size;    /* The size of this struct in the loaded library. */
    uint32_t flags;   /* GPUREDUCE_OTHERS_READ, _OTHERS_WRITE, _PERSIST, _TABLE and the like. */
    const char *name; /* The name that this caller would pass to gpureduce_open(). */
    uint32_t uid;
    gpureduce_dtype dtype;
    uint64_t rows;
    uint64_t cols;
    uint64_t bytes;
    uint64_t max_rows; /* The most keys that a keyed table may have, or 0 for no limit. */
    uint64_t saved_at; /* The moment of its snapshot in microseconds since 1970, or 0 for none. */
} gpureduce_entry;

/* A job of this operation with every other field at its default. */
static inline gpureduce_job gpureduce_job_of(gpureduce_operation operation, gpureduce_operator op)
{
#ifdef __cplusplus
    gpureduce_job job = {};
#else
    gpureduce_job job = {0};
#endif
    job.size = (uint32_t)sizeof job;
    job.operation = operation;
    job.op = op;
    return job;
}

/* An array at an address. */
static inline gpureduce_array gpureduce_array_at(void *data, gpureduce_dtype dtype, uint64_t rows,
                                                 uint64_t cols)
{
    gpureduce_array array = {data, NULL, 0, rows, cols, dtype, 0};
    return array;
}

/* An array that starts `offset` bytes into a buffer. */
static inline gpureduce_array gpureduce_array_in(gpureduce_buffer *buffer, uint64_t offset,
                                                 gpureduce_dtype dtype, uint64_t rows,
                                                 uint64_t cols)
{
    gpureduce_array array = {NULL, buffer, offset, rows, cols, dtype, 0};
    return array;
}

#ifdef __cplusplus
}
#endif

#endif
