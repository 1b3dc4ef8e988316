#include "services/vm/machine.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "lib/record/record.h"
#include "lib/sys/file.h"
#include "lib/text/quantity.h"
#include "lib/text/text.h"

#define FILE_NAME "machine"

int machine_save(const char *snapshot_path, const Berth__V1__MachineInfo *machine,
                 struct error *err)
{
    return record_save(snapshot_path, FILE_NAME, &machine->base, err);
}

/* Any size will do if `size` is zero. */
static int check_file(const char *snapshot_path, const char *name, uint64_t size, struct error *err)
{
    char path[PATH_MAX];
    struct stat info;
    if (file_path(path, err, "%s/%s", snapshot_path, name) < 0)
        return -1;
    if (stat(path, &info) < 0 || (size != 0 && (uint64_t)info.st_size != size))
        return error_set(err, ERROR_PRECONDITION, "%s is missing or has the wrong size", path);
    return 0;
}

Berth__V1__MachineInfo *machine_load(const char *snapshot_path, struct arena *arena,
                                     struct error *err)
{
    Berth__V1__MachineInfo *machine =
        record_load(snapshot_path, FILE_NAME, &berth__v1__machine_info__descriptor, arena, err);
    if (!machine) {
        if (err->kind == ERROR_NOT_FOUND)
            error_record(err, ERROR_PRECONDITION, "%s holds no captured VM", snapshot_path);
        else if (err->kind == ERROR_DATA_LOSS)
            err->kind = ERROR_PRECONDITION;
        return NULL;
    }
    if (machine->version != MACHINE_INFO_VERSION || !machine->shape) {
        error_record(err, ERROR_PRECONDITION,
                     "the snapshot has version %" PRIu32 ", and this release reads version %d",
                     machine->version, MACHINE_INFO_VERSION);
        return NULL;
    }
    if (check_file(snapshot_path, "memory", machine->shape->memory_bytes, err) < 0 ||
        check_file(snapshot_path, "state", 0, err) < 0)
        return NULL;
    return machine;
}

static bool has_feature(const Berth__V1__MachineInfo *machine, const char *feature)
{
    for (size_t i = 0; i < machine->n_cpu_features; i++)
        if (text_equal(machine->cpu_features[i], feature))
            return true;
    return false;
}

static int check_same(const char *what, const char *saved, const char *here, struct error *err)
{
    if (text_equal(saved, here))
        return 0;
    return error_set(err, ERROR_PRECONDITION, "the snapshot's %s is \"%s\", but here it is \"%s\"",
                     what, saved, here);
}

static int check_shape(const Berth__V1__Shape *saved, const Berth__V1__Shape *here,
                       struct error *err)
{
    char size[QUANTITY_TEXT_SIZE];
    if (saved->cpus != here->cpus || saved->memory_bytes != here->memory_bytes)
        return error_set(err, ERROR_PRECONDITION,
                         "the snapshot restores only at its own size: %" PRIu32 " CPUs and %s",
                         saved->cpus, quantity_format_bytes(saved->memory_bytes, size));
    if (saved->disk_bytes > here->disk_bytes)
        return error_set(err, ERROR_PRECONDITION, "the disk is smaller than the snapshot's %s",
                         quantity_format_bytes(saved->disk_bytes, size));
    return 0;
}

int machine_check(const Berth__V1__MachineInfo *saved, const Berth__V1__MachineInfo *here,
                  struct error *err)
{
    if (check_same("VMM", saved->vmm, here->vmm, err) < 0 ||
        check_same("format", saved->state_format, here->state_format, err) < 0 ||
        check_same("CPU", saved->cpu_model, here->cpu_model, err) < 0)
        return -1;
    for (size_t i = 0; i < saved->n_cpu_features; i++)
        if (!has_feature(here, saved->cpu_features[i]))
            return error_set(err, ERROR_PRECONDITION,
                             "the snapshot needs the CPU feature %s, which this node lacks",
                             saved->cpu_features[i]);
    return check_shape(saved->shape, here->shape, err);
}
