#include "analysis/names/system_call.h"

#include "base/alloc.h"
#include "base/text.h"

/* The cancellation points that are plain system calls, without the "64" that ends some of their other names. */
static bool is_entry(const char *name)
{
    static const char entries[] =
        " accept accept4 clock_nanosleep close connect copy_file_range creat epoll_pwait epoll_pwait2 epoll_wait"
        " fallocate fdatasync fsync getrandom mq_timedreceive mq_timedsend msgrcv msgsnd msync open open_by_handle_at"
        " openat openat2 pause poll ppoll pread preadv preadv2 preadv64v2 pselect pwrite pwritev pwritev2 pwritev64v2"
        " read readv recv recvfrom recvmmsg recvmsg select send sendmmsg sendmsg sendto sigsuspend sigtimedwait splice"
        " sync_file_range tcdrain tee vmsplice wait4 waitid write writev fcntl ";
    size_t length = strlen(name) - (text_ends_with(name, "64") ? 2 : 0);
    CLEANUP(free) char *word = xformat(" %.*s ", (int)length, name);
    return strstr(entries, word);
}

enum system_call_role system_call_role(const struct function *function, const struct module *module)
{
    const char *name = function->name + strspn(function->name, "_");
    if (text_starts_with(name, "syscall_cancel") || text_starts_with(name, "internal_syscall_cancel"))
        return SYSTEM_CALL_SHARED;
    if (!text_starts_with(module->name, "libc.so"))
        return SYSTEM_CALL_NONE;
    if (function->kind == FUNCTION_UNNAMED)
        return SYSTEM_CALL_UNNAMED;
    return is_entry(name) ? SYSTEM_CALL_ENTRY : SYSTEM_CALL_NONE;
}
