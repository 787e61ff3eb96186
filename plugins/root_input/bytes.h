/* Memory for unpacking. A job asks for the same sizes in each cluster of each file, and fresh pages are slow. */
#ifndef ROOT_INPUT_BYTES_H
#define ROOT_INPUT_BYTES_H

#include <cstddef>
#include <utility>

/* It neither shrinks nor is cleared. */
class Bytes {
  public:
    /* While one of these exists, large pieces that are given up wait for their next use. */
    struct Reuse {
        Reuse();
        Reuse(const Reuse &) = delete;
        ~Reuse();
    };

    Bytes() = default;
    Bytes(Bytes &&other) noexcept : memory(std::exchange(other.memory, nullptr)), room(std::exchange(other.room, 0)) {}
    ~Bytes() {
        give_up();
    }
    /* The contents are lost if it grows. */
    char *reserve(size_t bytes) {
        if (bytes >= room)
            grow(bytes + 1);
        return memory;
    }
    const char *data() const {
        return memory;
    }

  private:
    void grow(size_t bytes);
    void give_up() noexcept;

    char *memory = nullptr;
    size_t room = 0;
};

#endif
