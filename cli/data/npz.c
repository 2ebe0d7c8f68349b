/* Reads and writes .npz archives with libzip. */
#include "cli/data/npz.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/text.h"
#include "cli/data/npy.h"

static const char suffix[] = ".npy";

/* The buffer grows as the data arrives, so a false size asks for no memory. */
static tc_exit read_stated_size(zip_file_t *file, size_t size, tc_bytes *bytes) {
    enum { FIRST_BYTES = 1 << 20 };
    bool whole;
    do {
        const size_t next = bytes->size * 2 + FIRST_BYTES, end = next < size ? next : size;
        unsigned char *grown = realloc(bytes->data, end + 1);
        if (!grown) return TC_STOP(TC_EXIT_DEVICE, "out of memory");
        const size_t wanted = end - bytes->size;
        whole = zip_fread(file, grown + bytes->size, wanted) == (zip_int64_t)wanted;
        *bytes = (tc_bytes){grown, end};
    } while (whole && bytes->size < size);
    /* This read reaches the end, where libzip compares the checksum. */
    if (whole && zip_fread(file, bytes->data + size, 1) == 0) return TC_EXIT_OK;
    return TC_REFUSE("it is damaged (%s)", zip_file_strerror(file));
}

static tc_exit read_member(zip_t *archive, const zip_stat_t *member, tc_bytes *bytes) {
    if (member->size > (zip_uint64_t)1 << 35) return TC_REFUSE("its stated size is too large");
    zip_file_t *file = zip_fopen_index(archive, member->index, 0);
    if (!file) return TC_REFUSE("%s", zip_strerror(archive));
    const tc_exit status = read_stated_size(file, member->size, bytes);
    zip_fclose(file);
    return status;
}

static tc_exit decode_member(zip_t *archive, zip_uint64_t index, tc_list *arrays) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, 0, &member) != 0)
        return TC_REFUSE("%s", zip_strerror(archive));
    size_t length = strlen(member.name);
    /* Archivers add folders, and macOS adds its own files. */
    if (!length || member.name[length - 1] == '/' || strncmp(member.name, "__MACOSX/", 9) == 0)
        return TC_EXIT_OK;
    tc_bytes bytes = {0};
    tc_array *array = NULL;
    tc_exit status = read_member(archive, &member, &bytes);
    if (status == TC_EXIT_OK) status = tc_npy_decode(bytes, &array);
    free(bytes.data);
    TC_NEED(tc_about(member.name, status));
    if (length >= strlen(suffix) && strcmp(member.name + length - strlen(suffix), suffix) == 0)
        length -= strlen(suffix);
    array->name = tc_or_exit(strndup(member.name, length));
    tc_list_add(arrays, array);
    return TC_EXIT_OK;
}

tc_exit tc_npz_decode(tc_bytes bytes, tc_list *arrays) {
    zip_error_t error;
    zip_error_init(&error);
    zip_source_t *source = tc_or_exit(zip_source_buffer_create(bytes.data, bytes.size, 0, &error));
    zip_t *archive = zip_open_from_source(source, ZIP_RDONLY, &error);
    tc_exit status = TC_EXIT_OK;
    if (archive) {
        const zip_int64_t count = zip_get_num_entries(archive, 0);
        for (zip_int64_t i = 0; i < count && status == TC_EXIT_OK; i++)
            status = decode_member(archive, (zip_uint64_t)i, arrays);
        zip_discard(archive);
    } else {
        status = TC_REFUSE("it is a truncated or damaged .npz (%s)", zip_error_strerror(&error));
        zip_source_free(source);
    }
    zip_error_fini(&error);
    return status;
}

/* NumPy refuses names that are not UTF-8, and libzip most control characters. Free the result. */
static char *member_name(const char *key) {
    bool refused = false;
    for (const char *at = key; *at; at++) refused |= (uint8_t)*at < ' ' && !strchr("\t\r\n", *at);
    char *name = tc_printable(key, refused ? TC_KEEP_LINES : TC_KEEP_ALL);
    tc_text_join(&name, "", "%s", suffix);
    return name;
}

struct tc_npz_reader {
    zip_t *archive;
};

tc_exit tc_npz_reader_open(const char *path, tc_npz_reader **reader) {
    TC_NEED(tc_claim_input(path));
    if (access(path, R_OK) != 0) return TC_REFUSE("cannot read it: %s", strerror(errno));
    int code = 0;
    zip_t *archive = zip_open(path, ZIP_RDONLY, &code);
    if (!archive) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        tc_set_problem("it is not a whole .npz file (%s)", zip_error_strerror(&error));
        zip_error_fini(&error);
        return TC_EXIT_BAD_INPUT;
    }
    *reader = tc_zeroed(1, sizeof **reader);
    (*reader)->archive = archive;
    return TC_EXIT_OK;
}

tc_exit tc_npz_read(tc_npz_reader *reader, const char *key, tc_array **array) {
    char *name = member_name(key);
    const zip_int64_t index = zip_name_locate(reader->archive, name, 0);
    free(name);
    tc_list found = {0};
    const tc_exit status =
        index < 0 ? TC_EXIT_OK : decode_member(reader->archive, (zip_uint64_t)index, &found);
    *array = found.count ? found.items[0] : NULL;
    tc_list_clear(&found, NULL);
    return status;
}

void tc_npz_reader_close(tc_npz_reader *reader) {
    if (reader) zip_discard(reader->archive);
    free(reader);
}

/* libzip reads every member when it closes the archive, so they wait in a nameless file. */
struct tc_npz_writer {
    zip_t *archive;
    tc_new_file spool;
    char *spool_path;
};

tc_exit tc_npz_open(const char *path, tc_npz_writer **writer) {
    tc_new_file spool;
    TC_NEED(tc_new_file_open(path, &spool));
    unlink(spool.draft);
    zip_t *archive = zip_open(spool.draft, ZIP_CREATE | ZIP_TRUNCATE, NULL);
    if (!archive) return tc_new_file_close(&spool, TC_REFUSE("cannot write %s", path));
    *writer = tc_zeroed(1, sizeof **writer);
    **writer = (tc_npz_writer){archive, spool, tc_text("/proc/self/fd/%d", fileno(spool.stream))};
    return TC_EXIT_OK;
}

static tc_exit add_elements(tc_npz_writer *writer, const char *key, const tercel_tensor *tensor) {
    const tercel_tensor *const *elements = tensor->data;
    tc_exit status = TC_EXIT_OK;
    for (size_t i = 0; i < tercel_tensor_count(tensor) && status == TC_EXIT_OK; i++) {
        char *element_key = tc_text("%s/%zu", key, i);
        status = tc_npz_add(writer, element_key, elements[i]);
        free(element_key);
    }
    return status;
}

tc_exit tc_npz_add(tc_npz_writer *writer, const char *key, const tercel_tensor *tensor) {
    if (tensor->type == TERCEL_UNDEFINED) return TC_EXIT_OK;
    if (tc_holds_tensors(tensor->type)) return add_elements(writer, key, tensor);
    FILE *spool = writer->spool.stream;
    const off_t start = ftello(spool);
    TC_NEED(tc_npy_write(tensor, spool));
    if (fflush(spool) != 0 || ferror(spool))
        return TC_REFUSE("cannot write %s: %s", writer->spool.path, strerror(errno));
    zip_source_t *source = zip_source_file(writer->archive, writer->spool_path, (zip_uint64_t)start,
                                           ftello(spool) - start);
    char *name = member_name(key);
    const zip_int64_t index =
        source ? zip_file_add(writer->archive, name, source, ZIP_FL_ENC_UTF_8 | ZIP_FL_OVERWRITE)
               : -1;
    free(name);
    if (index < 0) zip_source_free(source);
    if (index < 0 ||
        zip_set_file_compression(writer->archive, (zip_uint64_t)index, ZIP_CM_STORE, 0))
        return TC_REFUSE("cannot write %s: %s", writer->spool.path, zip_strerror(writer->archive));
    return TC_EXIT_OK;
}

tc_exit tc_npz_close(tc_npz_writer *writer, tc_exit status) {
    if (!writer) return status;
    const char *path = writer->spool.path;
    /* libzip would delete the file rather than write an empty archive. */
    if (status == TC_EXIT_OK && zip_get_num_entries(writer->archive, 0) == 0)
        status = TC_REFUSE("there are no tensors to write to %s", path);
    /* The draft appears only if this succeeds. */
    if (status == TC_EXIT_OK && zip_close(writer->archive) != 0)
        status = TC_REFUSE("cannot write %s: %s", path, zip_strerror(writer->archive));
    if (status != TC_EXIT_OK) zip_discard(writer->archive);
    fclose(writer->spool.stream);
    free(writer->spool_path);
    free(writer);
    return status;
}
