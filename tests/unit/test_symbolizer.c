/* The symbolizer on copies of this test's own executable, which are then replaced, damaged and cached. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <link.h>
#include <zstd.h>

#include "base/files.h"
#include "replace_file.h"
#include "symbols/elf_file.h"
#include "symbols/symbols.h"

struct fixture {
    char *directory, *copy;
    struct elf_file *self;
    struct symbolizer *symbolizer;
};

static void write_copy(const struct fixture *fixture)
{
    assert_null(replace_file(fixture->copy, fixture->self->bytes.data, fixture->self->bytes.size));
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = xcalloc(1, sizeof *fixture);
    fixture->directory = xformat("%s/sonde symbols.XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    assert_non_null(mkdtemp(fixture->directory));
    setenv("SONDE_CACHE", fixture->directory, 1);
    fixture->copy = xformat("%s/program", fixture->directory);
    fixture->self = elf_file_open("/proc/self/exe");
    fixture->symbolizer = symbolizer_create(NULL);
    write_copy(fixture);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    symbolizer_destroy(fixture->symbolizer);
    elf_file_close(fixture->self);
    int result = nftw(fixture->directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(fixture->directory);
    free(fixture->copy);
    free(fixture);
    return result;
}

static struct symbols_module *open_as(const struct fixture *fixture, const struct build_id *id)
{
    struct symbols_source source = {.path = fixture->copy, .build_id = id->bytes, .build_id_size = id->size};
    return symbolizer_open(fixture->symbolizer, &source);
}

static struct symbols_module *open_copy(const struct fixture *fixture)
{
    return open_as(fixture, &fixture->self->build_id);
}

static struct symbols_module *open_copy_afresh(struct fixture *fixture)
{
    symbolizer_destroy(fixture->symbolizer);
    fixture->symbolizer = symbolizer_create(NULL);
    return open_copy(fixture);
}

static const char *name_at(struct symbols_module *module, uint64_t address)
{
    struct symbols_location location;
    symbols_resolve(module, &address, 1, &location);
    return location.count ? location.frames[location.count - 1].function.name : "";
}

static const char *name_of(struct symbols_module *module, const void *function)
{
    Dl_info info;
    struct link_map *object;
    assert_true(dladdr1(function, &info, (void **)&object, RTLD_DL_LINKMAP));
    return name_at(module, (uintptr_t)function - object->l_addr);
}

static void overwrite_byte(const char *path, off_t offset)
{
    CLEANUP(close) int fd = open(path, O_RDWR | O_CLOEXEC);
    uint8_t byte = 0;
    assert_int_equal(pread(fd, &byte, 1, offset), 1);
    byte ^= 1;
    assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
}

static void a_deleted_file_stays_readable(void **state)
{
    struct fixture *fixture = *state;
    struct symbols_module *module = open_copy(fixture);
    unlink(fixture->copy);
    assert_ptr_equal(open_copy(fixture), module);
    assert_string_equal(name_of(module, set_up), "set_up");
}

static void another_build_gives_no_names(void **state)
{
    struct fixture *fixture = *state;
    struct symbols_module *module = open_as(fixture, &(struct build_id){.size = 20});
    assert_string_equal(name_of(module, set_up), "");
    assert_int_equal(symbols_status(module), SYMBOLS_MISMATCH);
    assert_non_null(strstr(symbols_hint(module), "sonde symbolize"));

    module = symbolizer_open(fixture->symbolizer, &(struct symbols_source){.path = fixture->copy, .loaded_by = 1});
    assert_int_equal(symbols_status(module), SYMBOLS_MISMATCH);

    unlink(fixture->copy);
    assert_int_equal(symbols_status(open_copy(fixture)), SYMBOLS_MISSING);
}

static void truncation_is_survived(void **state)
{
    struct fixture *fixture = *state;
    struct symbols_module *module = open_copy(fixture);
    assert_string_equal(name_of(module, set_up), "set_up");
    assert_int_equal(truncate(fixture->copy, 0), 0);
    assert_string_equal(name_of(module, tear_down), "");
    assert_string_equal(name_of(module, set_up), "set_up");
    assert_int_equal(symbols_status(module), SYMBOLS_MISMATCH);
}

static void overwriting_in_place_is_noticed(void **state)
{
    struct fixture *fixture = *state;
    struct symbols_module *module = open_copy(fixture);
    assert_string_equal(name_of(module, set_up), "set_up");
    overwrite_byte(fixture->copy, fixture->self->build_id_note.data - fixture->self->bytes.data);
    assert_string_equal(name_of(module, tear_down), "");
    assert_int_equal(symbols_status(module), SYMBOLS_MISMATCH);
}

/* The file is spoiled before the address is asked for, so an answer can only come from the cache. */
static void the_cache_answers_unless_it_is_damaged(void **state)
{
    struct fixture *fixture = *state;
    name_of(open_copy(fixture), set_up);
    struct symbols_module *module = open_copy_afresh(fixture);
    CLEANUP(free) char *pattern = xformat("%s/*.addresses", fixture->directory);
    glob_t entries;
    assert_int_equal(glob(pattern, 0, NULL, &entries), 0);
    overwrite_byte(entries.gl_pathv[0], 22);
    globfree(&entries);
    assert_string_equal(name_of(module, set_up), "set_up");

    module = open_copy_afresh(fixture);
    assert_int_not_equal(symbols_status(module), SYMBOLS_MISMATCH);
    assert_int_equal(truncate(fixture->copy, 0), 0);
    assert_string_equal(name_of(module, set_up), "set_up");
    assert_string_equal(name_of(module, tear_down), "");
}

static void the_cache_prunes_only_its_own_oldest_entries(void **state)
{
    struct fixture *fixture = *state;
    CLEANUP(free) char *old = xformat("%s/sonde-symbols-old", fixture->directory);
    assert_null(replace_file(old, "", 0));
    assert_int_equal(truncate(old, 300 << 20), 0);
    assert_int_equal(utimensat(AT_FDCWD, old, (struct timespec[2]){0}, 0), 0);
    assert_int_equal(utimensat(AT_FDCWD, fixture->copy, (struct timespec[2]){0}, 0), 0);
    name_of(open_copy(fixture), set_up);
    open_copy_afresh(fixture);
    assert_int_not_equal(access(old, F_OK), 0);
    assert_int_equal(access(fixture->copy, F_OK), 0);
}

static void the_c_library_has_its_public_names(void **state)
{
    struct fixture *fixture = *state;
    void *library = dlopen("libc.so.6", RTLD_NOW);
    Dl_info info;
    assert_true(dladdr(dlsym(library, "malloc"), &info));
    struct symbols_module *module =
        symbolizer_open(fixture->symbolizer, &(struct symbols_source){.path = info.dli_fname});
    static const char *const names[] = {"malloc", "free", "calloc", "realloc", "fopen", "printf", "read", "exit"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_string_equal(name_of(module, dlsym(library, names[i])), names[i]);
    dlclose(library);
}

static void stubs_are_named_after_their_targets(void **state)
{
    struct fixture *fixture = *state;
    struct symbols_module *module = open_copy(fixture);
    const struct elf_section *section = elf_file_find(fixture->self, ".plt.sec");
    const Elf64_Shdr *stubs = &(section ? section : elf_file_find(fixture->self, ".plt"))->header;
    int found = 0;
    for (uint64_t offset = 4; offset < stubs->sh_size; offset += 16)
        found += strcmp(name_at(module, stubs->sh_addr + offset), "mkdtemp@plt") == 0;
    assert_int_equal(found, 1);
}

static bool lists_function(struct symbols_module *module, const char *name)
{
    size_t packed_size;
    const void *packed = symbols_function_names(module, &packed_size);
    size_t size = ZSTD_getFrameContentSize(packed, packed_size);
    CLEANUP(free) char *names = xmalloc(size);
    assert_int_equal(ZSTD_decompress(names, size, packed, packed_size), size);
    for (size_t at = 0; at < size; at += strlen(names + at) + 1)
        if (strcmp(names + at, name) == 0)
            return true;
    return false;
}

static void functions_are_listed(void **state)
{
    struct symbols_module *module = open_copy(*state);
    assert_true(lists_function(module, "set_up"));
    assert_false(lists_function(module, "mkdtemp"));
    if (symbols_status(module) == SYMBOLS_FULL)
        assert_true(lists_function(module, "close_cleanup"));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_deleted_file_stays_readable),
        TEST(another_build_gives_no_names),
        TEST(truncation_is_survived),
        TEST(overwriting_in_place_is_noticed),
        TEST(the_cache_answers_unless_it_is_damaged),
        TEST(the_cache_prunes_only_its_own_oldest_entries),
        TEST(the_c_library_has_its_public_names),
        TEST(stubs_are_named_after_their_targets),
        TEST(functions_are_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
