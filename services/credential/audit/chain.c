#include "services/credential/audit/chain.h"

#include "lib/sys/cleanup.h"
#include "lib/text/buffer.h"
#include "lib/text/id.h"
#include "lib/text/text.h"

int chain_begin(struct chain *chain, const struct data_key *key, struct error *err)
{
    static const uint8_t no_hash[CRYPTO_HASH_SIZE];
    chain_wipe(chain);
    if (crypto_mac_new(key->bytes, &chain->mac, err) < 0)
        return -1;
    return crypto_mac_compute(chain->mac, no_hash, sizeof(no_hash), chain->link, err);
}

int chain_advance(struct chain *chain, const Berth__V1__AuditRecord *record,
                  uint8_t out_hash[CRYPTO_HASH_SIZE], struct error *err)
{
    Berth__V1__AuditRecord covered = *record;
    covered.sequence = chain->sequence + 1;
    covered.hash = "";

    AUTO(buffer_free) struct buffer input = {0};
    buffer_append(&input, chain->link, sizeof(chain->link));
    uint8_t *packed = buffer_extend(&input, protobuf_c_message_get_packed_size(&covered.base));
    if (!packed)
        return error_no_memory(err);
    protobuf_c_message_pack(&covered.base, packed);

    if (crypto_mac_compute(chain->mac, input.data, input.size, out_hash, err) < 0 ||
        crypto_mac_compute(chain->mac, out_hash, CRYPTO_HASH_SIZE, chain->link, err) < 0)
        return -1;
    chain->sequence++;
    return 0;
}

int chain_open(struct keyring *keyring, struct db *db, const char *log_id, struct chain *out,
               struct error *err)
{
    char key_id[ID_SIZE + sizeof("audit/")];
    text_format(key_id, sizeof(key_id), "audit/%s", log_id);
    AUTO(data_key_wipe) struct data_key key = {0};
    if (keyring_get(keyring, db, key_id, "", &key, err) < 0)
        return -1;
    return chain_begin(out, &key, err);
}

void chain_wipe(struct chain *chain)
{
    crypto_mac_drop(&chain->mac);
    explicit_bzero(chain, sizeof(*chain));
}
