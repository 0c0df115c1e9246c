/*
 * Keeps Ceph's large C++ library busy with its settings, and never connects: ceph_client SECONDS
 * The library's functions are declared here so that this file compiles without its headers.
 */
#include <stddef.h>
#include <stdlib.h>
#include <time.h>

int rados_create(void **cluster, const char *id);
int rados_conf_set(void *cluster, const char *option, const char *value);
int rados_conf_get(void *cluster, const char *option, char *value, size_t size);
void rados_shutdown(void *cluster);

static const char *const settings[][2] = {
    {"client_mount_timeout", "300"},
    {"rbd_cache_size", "32M"},
    {"debug_ms", "0/0"},
    {"fsid", "01234567-89ab-cdef-0123-456789abcdef"},
    {"keyring", "/$cluster/$name/$type"},
    {"ms_tcp_nodelay", "true"},
};

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 0;
    while ((double)clock() < seconds * CLOCKS_PER_SEC) {
        void *cluster;
        if (rados_create(&cluster, NULL) != 0)
            return 1;
        for (size_t i = 0; i < 1000; i++) {
            const char *const *setting = settings[i % (sizeof settings / sizeof *settings)];
            char value[256];
            if (rados_conf_set(cluster, setting[0], setting[1]) != 0 ||
                rados_conf_get(cluster, setting[0], value, sizeof value) != 0)
                return 1;
        }
        rados_shutdown(cluster);
    }
    return 0;
}
