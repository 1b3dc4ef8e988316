#include "services/credential/audit/row.h"

#include <inttypes.h>

#include "lib/json/protojson.h"
#include "lib/text/encoding.h"
#include "lib/text/text.h"

#define COLUMN_EARLIER 16

static bool may_share_row(const Berth__V1__AuditRecord *a, const Berth__V1__AuditRecord *b)
{
    return a->kind == b->kind && a->secret_version == b->secret_version && a->port == b->port &&
           a->omitted == b->omitted && text_equal(a->time, b->time) &&
           text_equal(a->sandbox_id, b->sandbox_id) && text_equal(a->actor, b->actor) &&
           text_equal(a->action, b->action) && text_equal(a->secret, b->secret) &&
           text_equal(a->host, b->host) && text_equal(a->detail, b->detail) &&
           text_equal(a->rule, b->rule);
}

/* Returns false if the row is full. Messages that are joined end to end read as one. */
static bool set_last_aside(struct row_writer *writer)
{
    Berth__V1__EarlierRecords__Record record = BERTH__V1__EARLIER_RECORDS__RECORD__INIT;
    record.method = writer->last.method;
    record.path = writer->last.path;
    record.hash = (ProtobufCBinaryData){sizeof(writer->last_hash), writer->last_hash};
    Berth__V1__EarlierRecords one = BERTH__V1__EARLIER_RECORDS__INIT;
    one.records = (Berth__V1__EarlierRecords__Record *[]){&record};
    one.n_records = 1;

    size_t size = protobuf_c_message_get_packed_size(&one.base);
    if (size > sizeof(writer->before_last) - writer->before_last_size)
        return false;
    protobuf_c_message_pack(&one.base, writer->before_last + writer->before_last_size);
    writer->before_last_size += size;
    return true;
}

static int write_row(struct row_writer *writer, struct error *err)
{
    char hash[CHAIN_HASH_TEXT_SIZE], earlier[2 * ROW_EARLIER_BYTES_MAX + 1];
    hex_encode(writer->last_hash, sizeof(writer->last_hash), hash);
    hex_encode(writer->before_last, writer->before_last_size, earlier);
    writer->before_last_size = 0;
    Berth__V1__AuditRecord record = writer->last;
    record.hash = hash;

    buffer_append_text(&writer->earlier, writer->records.size ? "," : "");
    buffer_append_text(&writer->earlier, earlier);
    buffer_append_text(&writer->records, writer->records.size ? "," : "[");
    return protojson_write(&record.base, &writer->records, err);
}

int row_add(struct row_writer *writer, const Berth__V1__AuditRecord *record,
            const uint8_t hash[CRYPTO_HASH_SIZE], struct error *err)
{
    if (writer->last.sequence > 0 &&
        !(may_share_row(&writer->last, record) && set_last_aside(writer)) &&
        write_row(writer, err) < 0)
        return -1;
    writer->last = *record;
    memcpy(writer->last_hash, hash, CRYPTO_HASH_SIZE);
    return 0;
}

int row_finish(struct row_writer *writer, struct error *err)
{
    if (write_row(writer, err) < 0)
        return -1;
    buffer_append_text(&writer->records, "]");
    return buffer_check(&writer->earlier, err) < 0 ? -1 : buffer_check(&writer->records, err);
}

void row_writer_free(struct row_writer *writer)
{
    buffer_free(&writer->records);
    buffer_free(&writer->earlier);
}

const char *row_kind_name(int kind, char out[PROTOJSON_NAME_SIZE])
{
    return protojson_enum_name(&berth__v1__audit_record__kind__descriptor, kind, out);
}

static Berth__V1__AuditRecord__Kind kind_named(const char *name)
{
    const ProtobufCEnumDescriptor *kinds = &berth__v1__audit_record__kind__descriptor;
    for (unsigned i = 0; i < kinds->n_values; i++) {
        char candidate[PROTOJSON_NAME_SIZE];
        if (text_equal(name, row_kind_name(kinds->values[i].value, candidate)))
            return kinds->values[i].value;
    }
    return BERTH__V1__AUDIT_RECORD__KIND__KIND_UNSPECIFIED;
}

static void read_record(const struct db_rows *rows, int row, Berth__V1__AuditRecord *out)
{
    int column = 0;
    out->sequence = (uint64_t)db_int(rows, row, column++);
    out->time = db_text(rows, row, column++);
    out->kind = kind_named(db_text(rows, row, column++));
    out->sandbox_id = db_text(rows, row, column++);
    out->actor = db_text(rows, row, column++);
    out->action = db_text(rows, row, column++);
    out->secret = db_text(rows, row, column++);
    out->secret_version = (uint64_t)db_int(rows, row, column++);
    out->host = db_text(rows, row, column++);
    out->port = (uint32_t)db_int(rows, row, column++);
    out->method = db_text(rows, row, column++);
    out->path = db_text(rows, row, column++);
    out->detail = db_text(rows, row, column++);
    out->rule = db_text(rows, row, column++);
    out->omitted = (uint64_t)db_int(rows, row, column++);
    out->hash = db_text(rows, row, column);
}

int row_read(const struct db_rows *rows, int row, Berth__V1__AuditRecord **out, struct error *err)
{
    Berth__V1__AuditRecord own = BERTH__V1__AUDIT_RECORD__INIT;
    read_record(rows, row, &own);
    const Berth__V1__EarlierRecords *earlier =
        db_message(rows, row, COLUMN_EARLIER, &berth__v1__earlier_records__descriptor);
    if (!earlier || earlier->n_records >= own.sequence)
        return rows->arena->failed
                   ? error_no_memory(err)
                   : error_set(err, ERROR_DATA_LOSS, "audit record %" PRIu64 " was altered",
                               own.sequence);

    size_t count = earlier->n_records;
    Berth__V1__AuditRecord *records = arena_alloc(rows->arena, count + 1, sizeof(*records));
    if (!records)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++) {
        const Berth__V1__EarlierRecords__Record *stored = earlier->records[i];
        records[i] = own;
        records[i].sequence -= count - i;
        records[i].method = stored->method;
        records[i].path = stored->path;
        records[i].hash = arena_alloc(rows->arena, 2 * stored->hash.len + 1, 1);
        if (!records[i].hash)
            return error_no_memory(err);
        hex_encode(stored->hash.data, stored->hash.len, records[i].hash);
    }
    records[count] = own;
    *out = records;
    return (int)count + 1;
}
