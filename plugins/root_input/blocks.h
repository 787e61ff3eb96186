/* The unpacked baskets and pages of one file, which all threads share. Each is unpacked once, and kept only until the
 * events that need it are filled. */
#ifndef ROOT_INPUT_BLOCKS_H
#define ROOT_INPUT_BLOCKS_H

#include "bytes.h"
#include "plugins/root/failure.h"

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

/* For the loops over all values: the baseline of x86-64 has no instruction that reorders bytes. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__)
#define WIDE_LOOPS __attribute__((target_clones("avx2", "default"), flatten))
#else
#define WIDE_LOOPS
#endif

struct Block {
    Bytes values;                 /* in this machine's byte order */
    std::vector<uint32_t> starts; /* where each item's values start, and the last one's end; or empty */
    /* If not 0, `values` has the first bytes of that many values, then their second bytes, and so on. They are joined
     * on their way to the event, which spares a pass through memory. */
    size_t plane = 0;

    /* Writes `count` values of `size` bytes, from the one with the number `first`. */
    void copy(size_t first, size_t count, uint32_t size, char *target) const;
};

/* The blocks of one branch or column. An item is an entry of a TTree, or an element of an RNTuple's column. */
class Series {
  public:
    std::string what;                  /* the file and the branch, for messages */
    uint32_t value_bytes = 1;          /* of one value */
    uint32_t width = 1;                /* the values of an item, in a block without `starts` */
    std::vector<uint64_t> edges = {0}; /* each block's first item, and the last one's end */

    virtual ~Series() = default;
    /* A block's bytes in the file, which tell how long it takes to unpack. */
    virtual uint64_t stored_bytes(size_t index) const = 0;
    /* Any thread. */
    virtual void unpack(size_t index, Block &block) const = 0;
    [[noreturn]] void damaged(const std::string &cause) const;
    /* The `size` bytes that ROOT's chain of compressed records holds; they lie in `room` unless they were not packed.
     */
    const char *inflate(const char *packed, size_t packed_size, size_t size, Bytes &room) const;

  private:
    friend class BlockCache;
    struct Slot {
        std::shared_ptr<Block> block; /* empty while a thread unpacks it */
        std::exception_ptr failure;
        uint64_t since = UINT64_MAX; /* the first entry that it was needed for */
    };
    std::map<size_t, Slot> slots;
    size_t next = 0;    /* after the last block that was asked for */
    size_t horizon = 0; /* after the last block that a round has taken on */
    bool active = false, serial = false;
};

/* Batches end in order, so a thread that unpacks a large block soon holds up all others. They therefore unpack in
 * rounds: whoever needs a new block lists the next ones of all series, and all who come work that list off. */
class BlockCache {
  public:
    /* `serial` says that other threads wait for the caller, who then unpacks nothing but this block. */
    std::shared_ptr<const Block> get(Series &series, size_t index, uint64_t entry, bool serial);
    /* No entry before this one is read again. */
    void pass(uint64_t entry);
    /* Forgets all blocks, and which series were in use. From here on `threads` threads read. */
    void restart(uint32_t threads);

  private:
    using Lock = std::unique_lock<std::mutex>;
    struct Task {
        uint64_t bytes;
        Series *series;
        size_t index;
    };
    void unpack(Series &series, size_t index, Lock &lock);
    void start_round();

    std::mutex mutex;
    std::condition_variable changed;
    std::vector<Series *> active;
    std::vector<Task> round; /* the largest last, to be taken first */
    bool round_due = false;
    uint32_t readers = 1;
};

#endif
