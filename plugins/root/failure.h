/* How the two ROOT plugins fail: with an exception, which never leaves a callback. Nothing here needs ROOT. */
#ifndef ROOT_FAILURE_H
#define ROOT_FAILURE_H

#include <calopipe/module.h>
#include <calopipe/tools.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

using Names = std::vector<std::string>;

/* One sentence. With a `key`, it is the job that is wrong. */
struct Failure : std::runtime_error {
    const char *key;
    explicit Failure(const std::string &sentence, const char *blamed = nullptr)
        : runtime_error(sentence), key(blamed) {}
};

/* Texts and integers, end to end. */
template <class... Parts> std::string text(const Parts &...parts) {
    std::string whole;
    const auto add = [&](const auto &part) {
        if constexpr (std::is_integral_v<std::decay_t<decltype(part)>>)
            whole += std::to_string(part);
        else
            whole += part;
    };
    (add(parts), ...);
    return whole;
}

inline bool starts_with(const std::string &name, const std::string &start) {
    return name.compare(0, start.size(), start) == 0;
}

inline bool ends_with(const std::string &name, const std::string &end) {
    return name.size() >= end.size() && name.compare(name.size() - end.size(), end.size(), end) == 0;
}

template <class List, class Item> bool contains(const List &list, const Item &item) {
    return std::find(std::begin(list), std::end(list), item) != std::end(list);
}

inline std::string listing(const Names &names) {
    constexpr size_t MOST = 30;
    std::string list = names.empty() ? "none" : "";
    for (size_t i = 0; i < names.size() && i < MOST; i++)
        list += text(i ? ", " : "", names[i]);
    return names.size() > MOST ? text(list, " and ", names.size() - MOST, " more") : list;
}

/* `has no KIND "NAME"`, with the nearest of the names that are there, or else all. */
inline std::string lacks(const char *kind, const std::string &name, const Names &present) {
    cp_suggestion nearest = {};
    nearest.wanted = name.c_str();
    for (const std::string &one : present)
        cp_suggest(&nearest, one.c_str());
    return text("has no ", kind, " \"", name, "\"", cp_suggestion_text(&nearest));
}

/* Runs the body of a callback. */
template <class Work> int guarded(cp_context *context, Work work) {
    try {
        work();
        return CP_OK;
    } catch (const Failure &failure) {
        return failure.key ? cp_fail_key(context, failure.key, "%s", failure.what())
                           : cp_fail(context, "%s", failure.what());
    } catch (const std::bad_alloc &) {
        return cp_fail(context, "there is not enough memory");
    } catch (const std::exception &other) {
        return cp_fail(context, "%s", other.what());
    }
}

/* For a call of the framework, which has recorded its own sentence if it failed. */
inline void must(int status) {
    if (status != CP_OK)
        throw Failure("failed");
}

#endif
