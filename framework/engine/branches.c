/* Finds the modules that can run beside those before them, because they read nothing of theirs: an HCAL's after an
 * ECAL's. Such a side branch is a run of modules, and so is the main branch beside it. Both end before the next pair.
 */
#include "engine/chain.h"

/* Whether a module uses a table or a column that one from `first` to before `end` makes. */
static bool depends_on(const chain_module *module, const chain_module *first, const chain_module *end) {
    EACH (const chain_port, port, module->ports) {
        if (port->table && port->table->maker >= first && port->table->maker < end)
            return true;
        for (uint32_t i = 0; i < port->schema.count; i++)
            if (port->columns[i] && port->columns[i]->maker >= first && port->columns[i]->maker < end)
                return true;
    }
    return false;
}

/* Whether all that a module does for a batch is to launch kernels. */
static bool only_launches(const chain_module *module) {
    return module->plugin->produce && !(module->plugin->flags & (CP_HOST_ONLY | CP_OWN_STREAM));
}

void find_branches(job_chain *chain) {
    chain_module *earliest = chain->modules + 1;
    for (chain_module *side = earliest; side < chain->end;) {
        chain_module *first = side, *end = side;
        while (first > earliest && only_launches(first - 1) && !depends_on(side, first - 1, first))
            first--;
        for (; first < side && end < chain->end && only_launches(end) && !depends_on(end, first, side); end++)
            end->aside = true;
        if (end == side) {
            side++;
            continue;
        }
        first->forks = true;
        earliest = side = end;
    }
}
