/* Both sides of a pair of rings, driven by a script. Until the script scribbles on their memory,
 * frames must arrive whole and in order, and no sleeper may miss its wake-up. Afterwards, each side
 * must still stay within its memory. */
#include "proto/transport/ring.h"
#include "proto/wire/message.h"
#include "tests/fuzz/target.h"

/* A step is an action and a side in one byte, then two numbers of two bytes. */
typedef enum action { WRITE, READ, SLEEP, SCRIBBLE, ACTIONS } action;
enum { STEP_BYTES = 5 };

typedef struct party {
    gr_rings rings;
    uint32_t sent, received;
    uint32_t sizes[GR_RING_CELLS]; /* of the frames that it has sent */
    uint32_t asleep_for;
    bool refused;
} party;

static _Alignas(64) unsigned char memory[GR_RINGS_BYTES];
static unsigned char frame[GR_FRAME_MAX];
static unsigned char noise[GR_FRAME_MAX + GR_RING_CELLS]; /* frame n starts n bytes in */

static void wake(party *self)
{
    gr_rings_awake(&self->rings);
    self->asleep_for = 0;
}

static void tell(party *self, party *peer, uint32_t news, bool honest)
{
    bool woken = gr_rings_should_wake(&self->rings);
    GR_EXPECT(!honest || woken == ((peer->asleep_for & news) != 0));
    if (woken)
        wake(peer);
}

static void write_frame(party *self, party *peer, size_t size, bool honest)
{
    self->refused = !gr_rings_write(&self->rings, noise + self->sent % GR_RING_CELLS, size);
    GR_EXPECT(!honest || !self->refused || peer->received != self->sent);
    if (!self->refused)
        self->sizes[self->sent++ % GR_RING_CELLS] = (uint32_t)size;
    tell(self, peer, self->refused ? 0 : GR_WANT_FRAME, honest);
}

static void read_frame(party *self, party *peer, bool honest)
{
    ssize_t size = gr_rings_read(&self->rings, frame);
    GR_EXPECT(size == GR_RING_BROKEN || (size >= 0 && size <= GR_FRAME_MAX));
    if (honest && self->received == peer->sent) {
        GR_EXPECT(size == 0);
    } else if (honest) {
        size_t at = self->received++ % GR_RING_CELLS;
        GR_EXPECT(size == peer->sizes[at] && memcmp(frame, noise + at, (size_t)size) == 0);
    }
    tell(self, peer, size > 0 ? GR_WANT_ROOM : 0, honest);
}

static void try_to_sleep(party *self, const party *peer, bool honest)
{
    uint32_t wants = self->refused ? GR_WANT_FRAME | GR_WANT_ROOM : GR_WANT_FRAME;
    if (!gr_rings_sleep(&self->rings, wants))
        return;
    GR_EXPECT(!honest || self->received == peer->sent);
    GR_EXPECT(!honest || !self->refused || peer->received != self->sent);
    self->asleep_for = wants;
}

/* Stamps and positions all lie at the start of a cache line. */
static void scribble(uint32_t line, uint32_t value)
{
    uint32_t word = value << (line >> 15) * 16 | (line >> 14 & 1) << 16;
    memcpy(memory + (line & 0x3fffU) % (GR_RINGS_BYTES / 64) * 64, &word, sizeof word);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    party parties[2] = {0};
    bool honest = true;
    for (gr_random random = {1}; !noise[sizeof noise - 1];)
        for (size_t i = 0; i < sizeof noise; i++)
            noise[i] = (unsigned char)gr_random_next(&random);
    memset(memory, 0, sizeof memory);
    gr_rings_init(&parties[0].rings, memory, GR_CLIENT_SIDE);
    gr_rings_init(&parties[1].rings, memory, GR_DAEMON_SIDE);
    for (gr_input input = {data, size}; input.size > 0;) {
        uint32_t code = gr_input_number(&input, 1);
        uint32_t a = gr_input_number(&input, 2);
        uint32_t b = gr_input_number(&input, 2);
        party *self = &parties[code % 2];
        party *peer = &parties[1 - code % 2];
        wake(self);
        switch (code / 2 % ACTIONS) {
        case WRITE:
            write_frame(self, peer, 1 + (a % GR_FRAME_MAX >> b % 16), honest);
            break;
        case READ:
            read_frame(self, peer, honest);
            break;
        case SLEEP:
            try_to_sleep(self, peer, honest);
            break;
        default:
            honest = false;
            scribble(a, b);
        }
    }
    return 0;
}

size_t gr_fuzz_draw(gr_random *random, uint8_t *data, size_t capacity)
{
    size_t size = gr_random_below(random, capacity);
    size_t honest_bytes = gr_random_below(random, 2 * size);
    for (size_t at = 0; at < size; at++) {
        uint64_t codes = 2 * (uint64_t)(at < honest_bytes ? SCRIBBLE : ACTIONS);
        data[at] = (uint8_t)gr_random_below(random, at % STEP_BYTES ? 256 : codes);
    }
    return size;
}
