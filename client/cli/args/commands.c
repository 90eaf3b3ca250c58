/* The table of commands. The rows of the operations are derived from the table of operations. */
#include "client/cli/args/commands.h"

#include <stdio.h>

enum { MAX_USAGE = 160 };

static const char *const operation_examples[GR_OPERATION_LIMIT] = {
    [GPUREDUCE_REDUCE] = "  seq 100 | gpureduce reduce sum -\n"
                         "  gpureduce reduce mean sales.csv:price\n"
                         "  gpureduce reduce max features.npy --axis 0\n",
    [GPUREDUCE_SCATTER] = "  gpureduce scatter sum sales.csv:price --index sales.csv:shop\n"
                          "  gpureduce scatter mean features.npy --gather edges.txt:1 "
                          "--index edges.txt:2 -o nodes.npy\n",
    [GPUREDUCE_SEGMENT] = "  gpureduce segment max sales.csv:price --lengths lengths.txt\n"
                          "  gpureduce segment mean @table --gather ids.txt --offsets bags.txt\n",
    [GPUREDUCE_GATHER] = "  echo 2 0 | gpureduce gather features.npy --index -\n",
    [GPUREDUCE_SOFTMAX] = "  gpureduce softmax sales.csv:price --index sales.csv:shop\n"
                          "  gpureduce softmax features.npy --axis 1 --log\n",
    [GPUREDUCE_SCAN] = "  seq 5 | gpureduce scan sum - --exclusive\n"
                       "  gpureduce scan max features.npy --axis 1 --reverse\n",
    [GPUREDUCE_OFFSETS] = "  echo 128 256 | gpureduce offsets - --align 128 --strides 1,7168 "
                          "--out-dtype i32,i64\n"
                          "  echo 100 200 | gpureduce offsets - --pad-to 128\n",
    [GPUREDUCE_HISTOGRAM] = "  gpureduce histogram sales.csv:price --bins 10\n"
                            "  gpureduce histogram features.npy --bins 8 --range -1:1\n"
                            "  gpureduce histogram sales.csv:price --edges 0,1,10,inf\n"
                            "  gpureduce histogram features.npy:1,2 --bins 4,6\n",
    [GPUREDUCE_BINCOUNT] = "  gpureduce bincount edges.txt:1\n"
                           "  gpureduce bincount sales.csv:shop --weights sales.csv:price\n",
    [GPUREDUCE_TOPK] = "  gpureduce topk sales.csv:price -k 2\n"
                       "  gpureduce topk features.npy -k 2 --axis 1 --positions experts.npy\n",
    [GPUREDUCE_ROUTE] = "  echo 2 0 2 1 | gpureduce route - --groups 3 --pad-to 2\n",
    [GPUREDUCE_DOT] =
        "  gpureduce dot features.npy features.npy --left edges.txt:1 --right edges.txt:2\n",
};

/* The row of each other operation is filled in on first use. */
static gr_command commands[GR_COMMAND_LIMIT] = {
    [GPUREDUCE_GROUPBY] =
        {"FILE --by COLUMN[,COLUMN...] [--agg OP:COLUMN[,...]]", 1, 1,
         "  gpureduce groupby sales.csv --by city,year --agg sum:price,mean:price,count\n"
         "  gpureduce groupby sales.csv --by city --agg max:price --missing skip -o most.csv\n",
         "groupby", "fold columns by keys of text or whole numbers"},
    [GR_UNIQUE] = {"FILE", 1, 1,
                   "  gpureduce unique sales.csv:city\n"
                   "  gpureduce unique edges.txt --inverse renumbered.npy\n",
                   "unique", "list and count the distinct values, or rows of the picked columns"},
    [GR_PUT] = {"NAME (FILE | --zeros SHAPE)", 1, 2,
                "  gpureduce put table features.npy --share read\n"
                "  gpureduce put totals --zeros 768x64 --dtype f32 --if-absent\n"
                "  gpureduce put by-target edges.txt:2 --plan\n"
                "  gpureduce put words model.safetensors:embedding --dtype int8\n",
                "put", "keep an array in the daemon, for use as @NAME"},
    [GR_GET] = {"NAME", 1, 1,
                "  gpureduce get table\n"
                "  gpureduce get table --reset -o table.npy\n"
                "  gpureduce get table --reset --fill inf\n"
                "  gpureduce get users --keys\n",
                "get", "read a named array, or a table's keys"},
    [GR_LS] = {"", 0, 0, "  gpureduce ls\n  gpureduce ls --long\n", "ls",
               "list the named arrays and tables"},
    [GR_RM] = {"NAME", 1, 1,
               "  gpureduce rm table\n"
               "  echo 7 | gpureduce rm users --index - --skip-invalid\n",
               "rm", "remove a name, or keys from a table"},
    [GR_TABLE] = {"NAME --width N (--rows N | --keyed)", 1, 1,
                  "  gpureduce table users --width 3 --keyed\n"
                  "  gpureduce table items --width 64 --rows 1000 --dtype int8 --share read\n",
                  "table", "make a table, whose rows are found by number or by key"},
    [GR_SET] = {"NAME FILE --index FILE", 2, 2,
                "  seq 0 3 | gpureduce set users features.npy --index -\n"
                "  gpureduce set users model.safetensors:embedding --index model.safetensors:ids\n"
                "  echo 7 0.5 0 -1 | gpureduce set users -:2-4 --index -:1 --add\n",
                "set", "write rows of a table, all of them or none"},
    [GR_LOOKUP] = {"NAME... --ids FILE [--lengths FILE]", 1, GPUREDUCE_MAX_TABLES,
                   "  gpureduce lookup users --ids ids.txt\n"
                   "  gpureduce lookup users --ids ids.txt --lengths lengths.txt --op mean\n"
                   "  echo 1 2 | gpureduce lookup users items --ids ids.txt --lengths -\n",
                   "lookup", "read rows of tables by id, and pool them in bags"},
    [GR_SAVE] = {"[NAME...]", 0, GPUREDUCE_MAX_TABLES, "  gpureduce save\n  gpureduce save users\n",
                 "save", "write your persistent names to the daemon's state folder"},
    [GR_RESTORE] = {"NAME", 1, 1, "  gpureduce restore users\n", "restore",
                    "take a persistent name back to its last good snapshot"},
    [GR_INFO] = {"", 0, 0, "  gpureduce info\n", "info",
                 "describe the daemon, or find out why none answers"},
    [GR_STATS] = {"", 0, 0,
                  "  gpureduce stats --watch --count 2\n"
                  "  gpureduce stats --prometheus -o gpureduce.prom\n",
                  "stats", "show the daemon's counters"},
    [GR_BENCH] = {"", 0, 0, "  gpureduce bench --clients 4 --depth 8 --size 4096 --seconds 0.5\n",
                  "bench", "measure the daemon's request rate and latency"},
};

uint32_t gr_command_operators(int number)
{
    const gr_operation_info *info =
        gr_operation(number == GPUREDUCE_GROUPBY ? GPUREDUCE_SCATTER : number);
    return info ? info->operators : 0;
}

uint32_t gr_operand_roles(const gr_operation_info *info)
{
    return info->required &
           (info->traits & GR_ROUTES ? GR_BIT(GR_INDEX) : GR_BIT(GR_X) | GR_BIT(GR_Y));
}

/* Returns the option that an operation needs besides its files. */
static const char *needed_option(const gr_operation_info *info)
{
    if (info->parameters & GR_BIT(GR_RANGE))
        return " (--bins N | --edges A,B,...)";
    if (info->parameters & GR_BIT(GR_K))
        return " -k N";
    return info->traits & GR_ROUTES ? " --groups N" : "";
}

/* Writes what must follow the command's name, such as "OP FILE --index FILE". */
static void format_usage(char *usage, const gr_operation_info *info)
{
    uint32_t choice = info->traits & GR_NEEDS_GROUPING ? info->grouping : 0;
    uint32_t options = (info->required | choice) & ~gr_operand_roles(info);
    const char *close = info->parameters & GR_BIT(GR_PER) ? " | --axis 0|1)" : ")";
    int at = snprintf(usage, MAX_USAGE, "%sFILE%s", info->operators ? "OP " : "",
                      info->required & GR_BIT(GR_Y) ? " FILE" : "");
    for (gr_role role = 0; role < GR_OUT; role++) {
        if (!(options & GR_BIT(role)))
            continue;
        bool is_choice = choice & GR_BIT(role);
        const char *before = !is_choice ? "" : choice & (GR_BIT(role) - 1) ? "| " : "(";
        const char *after = choice >> role == 1 ? close : "";
        at += snprintf(usage + at, (size_t)(MAX_USAGE - at), " %s--%s FILE%s", before,
                       gr_role_word(role), after);
    }
    snprintf(usage + at, (size_t)(MAX_USAGE - at), "%s", needed_option(info));
}

static void add_operation(int number, const gr_operation_info *info)
{
    static char usages[GR_OPERATION_LIMIT][MAX_USAGE];
    int operands = (info->operators != 0) + __builtin_popcount(gr_operand_roles(info));
    format_usage(usages[number], info);
    commands[number] = (gr_command){
        usages[number], operands, operands, operation_examples[number], info->name, info->summary};
}

const gr_command *gr_command_of(int number)
{
    if (number <= 0 || number >= GR_COMMAND_LIMIT)
        return NULL;
    const gr_operation_info *info = gr_operation(number);
    if (info && !(info->traits & GR_HAS_NO_COMMAND) && !commands[number].name)
        add_operation(number, info);
    return commands[number].name ? &commands[number] : NULL;
}

const char *gr_command_name(int number)
{
    return gr_command_of(number) ? commands[number].name : NULL;
}

const char *gr_command_summary(int number)
{
    return gr_command_of(number)->summary;
}
