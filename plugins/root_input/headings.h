/* Finds calopipe's columns, and their units, among the branches of a flat tree. docs/converting.md has the rules. */
#ifndef ROOT_INPUT_HEADINGS_H
#define ROOT_INPUT_HEADINGS_H

#include "source.h"

#include <optional>

struct FoundColumn {
    std::string name, heading, unit;
    double factor = 1;
};

class Headings {
  public:
    Headings(Tree &from, const Options &options);
    /* The names that the key `map` gives, in its order. */
    Names mapped;

    /* Whether `find` would look at some branch for that name. */
    bool has(const std::string &name) const;
    /* Whether the tree has this column beyond doubt, with a unit that fits it. */
    bool has_with_unit(const std::string &name) const;
    std::optional<FoundColumn> find(const std::string &name) const;
    /* The column `name`, from the only branch that spells `word`. */
    std::optional<FoundColumn> find_as(const std::string &name, const std::string &word) const;
    /* Fails for a column that is needed and was not found. */
    [[noreturn]] void require(const std::string &name, const std::string &otherwise = "") const;

  private:
    FoundColumn with_unit(const std::string &name, const std::string &heading, const std::string &mapped_unit) const;
    FoundColumn find_mapped(const std::string &name) const;

    Tree &tree;
    std::map<std::string, std::string> map;
    std::map<std::string, std::string> chosen_units; /* by column, or by our unit for the quantity */
    std::map<std::string, std::string> stored_units; /* by heading */
};

/* The texts in the JSON object that our own outputs store under `key`, or in that member of it. */
std::map<std::string, std::string> stored_texts(const Tree &tree, const char *key, const char *member = nullptr);
/* The type that the file formats give the column, if they know it. */
std::optional<cp_type> standard_type(const std::string &name);

#endif
