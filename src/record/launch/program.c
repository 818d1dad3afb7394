#include "record/launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/files.h"
#include "base/text.h"
#include "region/settings.h"

enum {
    MAX_SCRIPT_DEPTH = 4,
    SHEBANG_SIZE = 256
};

#define DEFAULT_PATH "/bin:/usr/bin"

/* The ELF header of this executable, which the linker defines. */
extern const Elf64_Ehdr own_elf_header __asm__("__ehdr_start");

/* Returns 0, or the errno that executing the file would give. */
static int check_executable(const char *path)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return errno;
    if (!S_ISREG(file.st_mode))
        return S_ISDIR(file.st_mode) ? EISDIR : EACCES;
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static struct error *refuse(const char *path, int cause)
{
    errno = cause;
    struct error *error =
        error_errno(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE, "cannot run %s", path);
    return cause == EACCES && access(path, F_OK) == 0 ? error_hint(error, "Make it executable with chmod +x.") : error;
}

static struct error *search_path(const char *name, char **out)
{
    CLEANUP(free) char *folders = xstrdup(getenv("PATH") ? getenv("PATH") : DEFAULT_PATH);
    CLEANUP(free) char *denied = NULL;
    for (char *rest = folders, *folder; *name && (folder = strsep(&rest, ":"));) {
        CLEANUP(free) char *path = xformat("%s/%s", *folder ? folder : ".", name);
        int cause = check_executable(path);
        if (cause == 0) {
            *out = TAKE(path);
            return NULL;
        }
        if (cause == EACCES && !denied && access(path, F_OK) == 0)
            denied = TAKE(path);
    }
    if (denied)
        return refuse(denied, EACCES);
    struct error *error = error_new(STATUS_NOT_FOUND, "cannot run %s: command not found", *name ? name : "''");
    if (check_executable(name) == 0)
        return error_hint(error, "For the program in this folder, write: ./%s", name);
    return strchr(name, ' ') ? error_hint(error, "Give the program and its arguments as separate words.") : error;
}

static bool is_privileged(const char *path)
{
    struct stat file;
    struct statvfs mount;
    if (stat(path, &file) != 0 || (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID)))
        return false;
    if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        return true;
    bool sets_user = (file.st_mode & S_ISUID) && file.st_uid != getuid();
    bool sets_group = (file.st_mode & S_ISGID) && (file.st_mode & S_IXGRP) && file.st_gid != getgid();
    return (sets_user || sets_group) && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static void read_dynamic_section(struct program *program, Elf *elf, bool *is_library)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        Elf_Data *data =
            gelf_getshdr(section, &header) && header.sh_type == SHT_DYNAMIC ? elf_getdata(section, NULL) : NULL;
        GElf_Dyn entry;
        for (int i = 0; data && gelf_getdyn(data, i, &entry); i++) {
            const char *needed = entry.d_tag == DT_NEEDED ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
            program->needs_asan |=
                needed && (text_starts_with(needed, "libasan.") || text_starts_with(needed, "libclang_rt.asan"));
            *is_library |= entry.d_tag == DT_SONAME;
        }
    }
}

/* Returns the dynamic loader that the file names, or NULL. */
static char *loader_of(Elf *elf)
{
    size_t size = 0;
    const char *bytes = elf_rawfile(elf, &size);
    GElf_Phdr segment;
    for (int i = 0; bytes && gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP && segment.p_offset < size)
            return xstrndup(bytes + segment.p_offset, MIN(segment.p_filesz, size - segment.p_offset));
    }
    return NULL;
}

static struct error *inspect_elf(struct program *program, Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return refuse(program->binary, ENOEXEC);
    if (header.e_machine != own_elf_header.e_machine || header.e_ident[EI_CLASS] != ELFCLASS64) {
        program->kind = PROGRAM_FOREIGN;
        program->is_runnable = header.e_machine == (own_elf_header.e_machine == EM_X86_64 ? EM_386 : EM_ARM);
        return NULL;
    }
    bool is_library = false; /* The loader is one, and it can be run by name. */
    read_dynamic_section(program, elf, &is_library);
    const char *loader = program->loader = loader_of(elf);
    if (loader && text_starts_with(path_basename(loader), "ld-musl")) {
        program->kind = PROGRAM_MUSL;
    } else if (loader && check_executable(loader) != 0) {
        return error_new(STATUS_CANNOT_EXECUTE, "cannot run %s: its loader, %s, is missing", program->binary, loader);
    } else if (!loader && !is_library) {
        size_t size = 0;
        const char *bytes = elf_rawfile(elf, &size);
        program->kind = PROGRAM_STATIC;
        program->has_runtime =
            bytes && memmem(bytes, size, REGION_INVITATION_VARIABLE, sizeof REGION_INVITATION_VARIABLE);
    }
    return NULL;
}

/* Moves `binary` on to the interpreter that a script's first line names. */
static struct error *follow_script(struct program *program, const char *line)
{
    const char *start = line + strspn(line, " \t");
    CLEANUP(free) char *interpreter = xstrndup(start, strcspn(start, " \t\n"));
    int cause = check_executable(interpreter);
    if (cause && text_ends_with(interpreter, "\r"))
        return error_hint(
            error_new(STATUS_CANNOT_EXECUTE, "cannot run %s: its first line ends with CR LF", program->binary),
            "Give the script Unix line ends.");
    errno = cause;
    if (cause)
        return error_errno(cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE,
                           "cannot run %s: its interpreter %s", program->binary, interpreter);
    free(program->binary);
    program->binary = TAKE(interpreter);
    return NULL;
}

static struct error *inspect(struct program *program)
{
    for (int depth = 0; depth <= MAX_SCRIPT_DEPTH; depth++) {
        CLEANUP(close) int fd = open(program->binary, O_RDONLY | O_CLOEXEC);
        char start[SHEBANG_SIZE] = "";
        ssize_t size = fd < 0 ? 0 : read(fd, start, sizeof start - 1);
        if (text_starts_with(start, "#!") && start[2 + strspn(start + 2, " \t")] != '\n') {
            TRY(follow_script(program, start + 2));
            continue;
        }
        if (!text_starts_with(start, ELFMAG))
            return size > 0 && memchr(start, '\0', MIN((size_t)size, strcspn(start, "\n") + 1))
                       ? refuse(program->binary, ENOEXEC)
                       : NULL;
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
        struct error *error = inspect_elf(program, elf);
        elf_end(elf);
        return error;
    }
    return refuse(program->path, ELOOP);
}

struct error *program_init(struct program *program, const char *name)
{
    *program = (struct program){.is_runnable = true};
    if (strchr(name, '/')) {
        int cause = check_executable(name);
        if (cause)
            return refuse(name, cause);
        program->path = xstrdup(name);
    } else {
        TRY(search_path(name, &program->path));
    }
    program->binary = xstrdup(program->path);
    TRY(inspect(program));
    if (program->kind == PROGRAM_DYNAMIC && is_privileged(program->binary))
        program->kind = PROGRAM_PRIVILEGED;
    return NULL;
}

void program_deinit(struct program *program)
{
    free(program->path);
    free(program->loader);
    free(program->binary);
}

#define CPU_ALONE \
    "add --heap off to sample its CPU alone, from outside. --event page-faults shows where it takes memory."

struct error *program_objection(const struct program *program)
{
    const char *binary = program->binary;
    switch (program->kind) {
    case PROGRAM_STATIC:
        return program->has_runtime
                   ? NULL
                   : error_hint(error_new(STATUS_RUN_FAILED,
                                          "%s is statically linked, so it cannot load Sonde's runtime", binary),
                                "Link it dynamically or with libsonde.a, or " CPU_ALONE);
    case PROGRAM_MUSL:
        return error_hint(
            error_new(STATUS_RUN_FAILED, "%s is linked with musl, and Sonde's runtime needs glibc", binary),
            "Build it with glibc, or " CPU_ALONE);
    case PROGRAM_PRIVILEGED:
        return error_hint(
            error_new(STATUS_RUN_FAILED,
                      "%s is setuid, setgid or has file capabilities, so the loader would ignore Sonde's runtime",
                      binary),
            "Profile a copy without them, or run sonde as the file's owner.");
    case PROGRAM_FOREIGN:
        return error_hint(error_new(program->is_runnable ? STATUS_RUN_FAILED : STATUS_CANNOT_EXECUTE,
                                    "%s is built for a foreign architecture%s", binary,
                                    program->is_runnable ? " (32-bit)" : ""),
                          "Sonde profiles 64-bit programs of this machine's own architecture.");
    default:
        return NULL;
    }
}
