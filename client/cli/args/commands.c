#include "client/cli/args/commands.h"

static const gr_command commands[GR_COMMAND_LIMIT] = {
    [GPUREDUCE_REDUCE] = {gr_run_compute, "OP FILE", 2, 2,
                          "  seq 100 | gpureduce reduce sum -\n"
                          "  gpureduce reduce mean sales.csv:price\n"
                          "  gpureduce reduce max features.npy --axis 0\n"},
    [GPUREDUCE_SCATTER] = {gr_run_compute, "OP FILE --index FILE", 2, 2,
                           "  gpureduce scatter sum sales.csv:price --index sales.csv:shop\n"
                           "  gpureduce scatter mean features.npy --gather edges.txt:1 "
                           "--index edges.txt:2 -o nodes.npy\n"},
    [GPUREDUCE_SEGMENT] = {gr_run_compute, "OP FILE (--offsets FILE | --lengths FILE)", 2, 2,
                           "  gpureduce segment max sales.csv:price --lengths lengths.txt\n"
                           "  gpureduce segment mean @table --gather ids.txt --offsets bags.txt\n"},
    [GPUREDUCE_GATHER] = {gr_run_compute, "FILE --index FILE", 1, 1,
                          "  echo 2 0 | gpureduce gather features.npy --index -\n"},
    [GPUREDUCE_SOFTMAX] = {gr_run_compute, "FILE (--index FILE | --offsets FILE | --lengths FILE)",
                           1, 1, "  gpureduce softmax sales.csv:price --index sales.csv:shop\n"},
    [GPUREDUCE_SCAN] = {gr_run_compute, "OP FILE", 2, 2,
                        "  seq 5 | gpureduce scan sum - --exclusive\n"
                        "  gpureduce scan max features.npy --axis 1 --reverse\n"},
    [GPUREDUCE_OFFSETS] = {gr_run_compute, "FILE", 1, 1,
                           "  echo 128 256 | gpureduce offsets - --align 128 --strides 1,7168 "
                           "--out-dtype i32,i64\n"},
    [GPUREDUCE_HISTOGRAM] = {gr_run_compute, "FILE --bins N", 1, 1,
                             "  gpureduce histogram sales.csv:price --bins 10\n"
                             "  gpureduce histogram features.npy --bins 8 --range -1:1\n"},
    [GPUREDUCE_BINCOUNT] = {gr_run_compute, "FILE", 1, 1,
                            "  gpureduce bincount edges.txt:1\n"
                            "  gpureduce bincount sales.csv:shop --weights sales.csv:price\n"},
    [GR_PUT] = {gr_run_put, "NAME (FILE | --zeros SHAPE)", 1, 2,
                "  gpureduce put table features.npy --share read\n"
                "  gpureduce put totals --zeros 768x64 --dtype f32 --if-absent\n"
                "  gpureduce put by-target edges.txt:2 --plan\n",
                "put", "keep an array in the daemon, for use as @NAME"},
    [GR_GET] = {gr_run_get, "NAME", 1, 1,
                "  gpureduce get table\n"
                "  gpureduce get table --reset -o table.npy\n",
                "get", "read a named array"},
    [GR_LS] = {gr_run_ls, "", 0, 0, "  gpureduce ls\n", "ls", "list the named arrays"},
    [GR_RM] = {gr_run_rm, "NAME", 1, 1, "  gpureduce rm table\n", "rm", "remove a named array"},
    [GR_INFO] = {gr_run_info, "", 0, 0, "  gpureduce info\n", "info",
                 "describe the daemon, or find out why none answers"},
    [GR_STATS] = {gr_run_stats, "", 0, 0,
                  "  gpureduce stats --watch --count 2\n"
                  "  gpureduce stats --prometheus -o gpureduce.prom\n",
                  "stats", "show the daemon's counters"},
    [GR_BENCH] = {gr_run_bench, "", 0, 0,
                  "  gpureduce bench --clients 4 --depth 8 --size 4096 --seconds 0.5\n", "bench",
                  "measure the daemon's request rate and latency"},
};

const gr_command *gr_command_of(int number)
{
    return number > 0 && number < GR_COMMAND_LIMIT && commands[number].run ? &commands[number]
                                                                           : NULL;
}

const char *gr_command_name(int number)
{
    if (!gr_command_of(number))
        return NULL;
    return commands[number].name ? commands[number].name : gr_operation(number)->name;
}

const char *gr_command_summary(int number)
{
    return commands[number].summary ? commands[number].summary : gr_operation(number)->summary;
}
