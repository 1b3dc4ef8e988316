#include "guest/file/change.h"

#include <errno.h>

#include "lib/sys/cleanup.h"

int change_file(struct call *call, const Berth__V1__ChangeFileRequest *request, struct error *err)
{
    mode_t mode = 0;
    AUTO(place_close) struct place place = {0};
    if (place_parse_mode(request->mode, &mode, err) < 0 ||
        place_open(&place, call, request->path, request->user, err) < 0)
        return -1;

    /* The owner comes first, since changing that clears the set-user-id bit. */
    uid_t uid = request->uid_choice_case ? request->uid : (uid_t)-1;
    gid_t gid = request->gid_choice_case ? request->gid : (gid_t)-1;
    if (((request->uid_choice_case || request->gid_choice_case) &&
         chown(place.path, uid, gid) < 0) ||
        (*request->mode && chmod(place.path, mode) < 0))
        return place_fail(err, errno, "change %s", place.path);
    return place_reply(&place, place.path, err);
}
