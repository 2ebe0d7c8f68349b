/* Reads files and pipes through their descriptors, since stdio would wait to fill its buffer. */
#include "vision/sources/input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_BYTES = 1 << 16 };

#define FAILED(error) TC_VISION_FAIL(TERCEL_ERROR_IO, "%s", strerror(error))

tercel_status tc_source_input_open(const char *path, size_t most_bytes, tc_source_input *input) {
    *input = (tc_source_input){.descriptor = strcmp(path, "-") == 0
                                                 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                 : open(path, O_RDONLY | O_CLOEXEC),
                               .most_bytes = most_bytes};
    struct stat info;
    if (input->descriptor < 0 || fstat(input->descriptor, &info) != 0) return FAILED(errno);
    input->origin = S_ISREG(info.st_mode) ? lseek(input->descriptor, 0, SEEK_CUR) : -1;
    input->can_seek = input->origin >= 0;
    return TERCEL_OK;
}

void tc_source_input_close(tc_source_input *input) {
    if (input->descriptor >= 0) close(input->descriptor);
    free(input->bytes);
    *input = (tc_source_input){.descriptor = -1};
}

/* The count, or -errno. Another process may have made a shared pipe non-blocking. */
static int64_t read_some(int descriptor, uint8_t *bytes, size_t most) {
    for (;;) {
        const ssize_t count = read(descriptor, bytes, most);
        if (count >= 0) return count;
        if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            return -errno;
    }
}

static tercel_status make_room(tc_source_input *input) {
    if (input->capacity - input->size >= READ_BYTES) return TERCEL_OK;
    const size_t capacity = 2 * input->capacity + READ_BYTES;
    uint8_t *grown = realloc(input->bytes, capacity);
    if (!grown) return TC_VISION_NO_MEMORY();
    input->bytes = grown;
    input->capacity = capacity;
    return TERCEL_OK;
}

tercel_status tc_source_input_fill(tc_source_input *input, size_t size) {
    while (input->size < size && !input->has_ended) {
        if (input->size > input->most_bytes)
            return TC_VISION_FAIL(TERCEL_ERROR_LIMIT,
                                  "it has more bytes than any picture within the limit of pixels");
        TC_VISION_TRY(make_room(input));
        const int64_t count = read_some(input->descriptor, input->bytes + input->size, READ_BYTES);
        if (count < 0) return FAILED((int)-count);
        input->size += (size_t)count;
        input->has_ended = count == 0;
    }
    return TERCEL_OK;
}

void tc_source_input_drop(tc_source_input *input, size_t size) {
    input->size -= size;
    memmove(input->bytes, input->bytes + size, input->size);
}

/* ---- For the video module ---- */

static int64_t read_for_video(void *user, uint8_t *bytes, size_t most) {
    tc_source_input *input = user;
    if (!input->size) return read_some(input->descriptor, bytes, most);
    const size_t count = input->size < most ? input->size : most;
    memcpy(bytes, input->bytes, count);
    tc_source_input_drop(input, count);
    return (int64_t)count;
}

static int64_t seek_for_video(void *user, int64_t position) {
    tc_source_input *input = user;
    if (position < 0 || position > INT64_MAX - input->origin) return -EINVAL;
    if (lseek(input->descriptor, input->origin + position, SEEK_SET) < 0) return -errno;
    input->size = 0;
    return position;
}

/* Whether it is an MP4 whose frames come before their index, as most do. */
static tercel_status has_index_last(tc_source_input *input, bool *is_last) {
    enum { BOX_HEADER_BYTES = 8, MOST_LEADING_BYTES = 1 << 20 };
    *is_last = false;
    for (size_t at = 0; at < MOST_LEADING_BYTES && !*is_last;) {
        TC_VISION_TRY(tc_source_input_fill(input, at + BOX_HEADER_BYTES));
        if (input->size < at + BOX_HEADER_BYTES) break;
        const uint8_t *box = input->bytes + at;
        if (at ? memcmp(box + 4, "moov", 4) == 0 : memcmp(box + 4, "ftyp", 4) != 0) break;
        *is_last = memcmp(box + 4, "mdat", 4) == 0;
        if (tc_big_endian(box, 4) < BOX_HEADER_BYTES) break;
        at += tc_big_endian(box, 4);
    }
    return TERCEL_OK;
}

static tercel_status copy_rest(tc_source_input *input, FILE *file) {
    while (input->size && fwrite(input->bytes, 1, input->size, file) == input->size) {
        input->size = 0;
        TC_VISION_TRY(tc_source_input_fill(input, 1));
    }
    if (input->size || fflush(file) != 0 || lseek(fileno(file), 0, SEEK_SET) != 0 ||
        dup3(fileno(file), input->descriptor, O_CLOEXEC) < 0)
        return FAILED(errno);
    input->can_seek = true;
    input->origin = 0;
    return TERCEL_OK;
}

static tercel_status move_to_temporary_file(tc_source_input *input) {
    FILE *file = tmpfile();
    const tercel_status status = file ? copy_rest(input, file) : FAILED(errno);
    if (file) fclose(file);
    if (status == TERCEL_OK) return status;
    return TC_VISION_FAIL(status, "it cannot be read as it comes, nor kept in a temporary file: %s",
                          tercel_last_error());
}

tercel_status tc_source_input_for_video(tc_source_input *input, tc_video_input *video) {
    bool must_seek =
        tc_has_signature(input->bytes, input->size, (tc_signature){TC_SIGNATURE("GIF8")});
    if (!input->can_seek && !must_seek) TC_VISION_TRY(has_index_last(input, &must_seek));
    if (!input->can_seek && must_seek) TC_VISION_TRY(move_to_temporary_file(input));
    struct stat info;
    if (fstat(input->descriptor, &info) != 0) return FAILED(errno);
    *video = (tc_video_input){.read = read_for_video,
                              .seek = input->can_seek ? seek_for_video : NULL,
                              .size = info.st_size - input->origin,
                              .user = input};
    return TERCEL_OK;
}
