#include "server/store/region.h"

#include <stdlib.h>

gr_region *gr_region_get(gr_list *memfd_regions, const struct stat *memfd)
{
    if (memfd)
        GR_LIST_EACH (at, memfd_regions) {
            gr_region *region = GR_CONTAINER(at, gr_region, link);
            if (region->inode == memfd->st_ino && region->device == memfd->st_dev) {
                region->buffers++;
                return region;
            }
        }
    gr_region *region = calloc(1, sizeof *region);
    if (!region)
        return NULL;
    region->buffers = 1;
    gr_list_init(&region->readers);
    gr_list_init(&region->writers);
    gr_list_init(&region->link);
    if (memfd) {
        region->device = memfd->st_dev;
        region->inode = memfd->st_ino;
        gr_list_append(memfd_regions, &region->link);
    }
    return region;
}

void gr_region_unref(gr_region *region)
{
    if (!region || --region->buffers)
        return;
    gr_list_remove(&region->link);
    free(region);
}
