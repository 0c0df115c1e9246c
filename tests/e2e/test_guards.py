"""Root profiles another user's process, whose paths lead to files that only root may read."""

import os
import re
from pathlib import Path

from harness import NOBODY, build, ipcprof, needs, needs_root, row
from naming import FOREVER, SECONDS, TIMER, NamingCase

SECRET = "only-root-may-read-this"
PUBLIC = "anyone-may-read-this"


def busy_in_files(paths):
    """A program with one busy function for each path, which it claims as its source file."""
    functions = "".join(
        f'#line 1 "{path}"\n__attribute__((noipa)) void work{index}(void) '
        "{ for (volatile int i = 0; i < 20000; i++) ; }\n" for index, path in enumerate(paths))
    calls = "".join(f"work{index}();" for index in range(len(paths)))
    return f"{functions}int main(void) {{ for (;;) {{ {calls} }} }}\n"


@needs_root
class Guards(NamingCase):
    def files(self):
        return {path: (status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode)
                for path in self.folder.rglob("*") if path != self.saved
                for status in [path.lstat()]}

    def watch(self, pid, **options):
        """Also checks that the profile is private, and that nothing else was written."""
        before = self.files()
        environment = {**os.environ, "HOME": str(self.folder), "PASSWORD": SECRET}
        table = super().watch(pid, env=environment, **{"cwd": self.folder, **options})
        self.assertEqual(self.files(), before)
        self.assertEqual(self.saved.stat().st_mode & 0o077, 0)
        return table

    def check_sources(self, *prefix):
        self.shell(f"""
            mkdir -m 700 private; mkdir private/work; echo {PUBLIC} > public.c
            for file in mode.c group.c private/folder.c private/work/relative.c; do
                echo {SECRET} > $file
            done
            chmod 600 mode.c; chmod 640 group.c; ln -s mode.c link.c; ln mode.c hard.c
            ln -s absent.c dangling.c; mkfifo -m 666 fifo.c""")
        paths = [f"{self.folder}/{name}.c" for name in (
            "public", "mode", "group", "private/folder", "link", "hard", "dangling", "fifo")]
        paths += ["relative.c", "/proc/self/environ", "/proc/self/fd/0", "/dev/zero",
                  "/proc/self/cwd/relative.c"]
        (self.folder / "program.c").write_text(busy_in_files(paths))
        self.shell("mkdir src; cd src; "
                   "gcc -O1 -g -fdebug-prefix-map=$PWD=. ../program.c -o ../program")
        pid = self.start_busy(*prefix, "./program", **NOBODY)
        with open(self.folder / "private/folder.c") as secret:
            table = self.watch(pid, seconds=2 * SECONDS, stdin=secret,
                               cwd=self.folder / "private/work")
        for index, path in enumerate(paths):
            self.assertEqual(row(table, function=f"work{index}")["file"], path)
        self.assertIn(PUBLIC.encode(), self.saved.read_bytes())
        self.assertAbsent(SECRET)

    def test_source_paths(self):
        self.check_sources()

    @needs("unshare")
    def test_source_paths_of_a_user_who_is_root_in_a_namespace(self):
        unshare = ["unshare", "--user", "--map-root-user", "--mount"]
        self.require(*unshare, "true", **NOBODY)
        self.check_sources(*unshare)

    def check_companion(self, script, name, revealed):
        """`revealed` is in the file `name` alone."""
        self.shell(script)
        pid = self.start_busy("./program", FOREVER, **NOBODY)
        self.watch(pid)
        self.assertIn(revealed.encode(), self.saved.read_bytes())
        for change in (f"mkdir -m 700 private; mv {name} private; ln -s private/{name} .",
                       f"rm {name}; mkfifo -m 666 {name}"):
            self.shell(change)
            self.assertGreater(self.watch(pid)["total"]["samples"], 100)
            self.assertAbsent(revealed)

    # The sources are removed, since they name everything.
    COMPILE = "cp $SOURCES/layers* .; gcc -O2 -g {} layers*.c -o program; rm layers*.[ch]; "

    def test_debug_link(self):
        self.check_companion(self.COMPILE.format("") + "objcopy --only-keep-debug program debug; "
                             "objcopy --strip-all --add-gnu-debuglink=debug program",
                             "debug", "second_worker")

    def test_split_unit(self):
        self.check_companion(self.COMPILE.format("-gsplit-dwarf"), "program-layers.dwo",
                             "scramble_twice")

    @needs("dwz")
    def test_shared_debug_file(self):
        self.check_companion(self.COMPILE.format("") + "cp program twin; "
                             "dwz -m shared program twin", "shared", "scramble_twice")

    def test_a_library_path_that_leads_elsewhere_by_now(self):
        self.shell("""
            gcc -O2 -shared -fPIC -Wl,--build-id=none $SOURCES/layers_second.c -o libsecond.so
            gcc -O2 $SOURCES/layers.c -o program -L. -lsecond -Wl,-rpath,$PWD
            sed s/second_worker/secret_worker/g libsecond.so > secret.so; chmod 600 secret.so""")
        pid = self.start_busy("./program", FOREVER, **NOBODY)
        self.shell("rm program; mkfifo -m 666 program; ln -sf secret.so libsecond.so")
        self.assertHot(self.watch(pid), "first_unit", "second_worker")
        self.assertAbsent("secret_worker")

    def test_jit_map(self):
        program = build("binaries/generated.c", "-fno-omit-frame-pointer")
        pid = self.start_busy(program, FOREVER, **NOBODY)
        path = self.jit_map_of(pid)
        maps = Path(f"/proc/{pid}/maps").read_text()
        start, end = (int(address, 16) for address in re.search(r"(\w+)-(\w+) rwxp", maps).groups())
        (self.folder / "map").write_text(f"{start:x} {end - start:x} {SECRET}\n")
        for script, problem in (
                (f"chmod 600 map; ln -s $PWD/map {path}", "unreadable"),
                (f"ln -s $PWD/absent {path}", "missing"),
                (f"mkfifo -m 666 {path}", "unreadable"),
                (f"install -m 644 -o 12345 map {path}", "another user"),
                (f"install -m 644 map {path}; touch -d yesterday {path}", "earlier process")):
            path.unlink(missing_ok=True)
            self.shell(script)
            self.assertWarned(self.watch(pid, seconds=SECONDS / 3), problem)
            self.assertAbsent(SECRET)
        self.shell(f"install -m 600 -o {NOBODY['user']} map {path}")
        self.assertHot(self.watch(pid), SECRET)

    def test_links_where_the_profile_goes(self):
        self.shell(f"gcc -O2 $LAYERS -o program; echo {SECRET} > precious; chmod 777 .; "
                   "for ending in '' .old -journal -wal -shm; do "
                   "ln -s precious profile.db$ending; done; "
                   f"chown -h {NOBODY['user']} profile.db*")
        ipcprof("record", *TIMER, "-o", self.saved, "--", "./program", 0.02, cwd=self.folder,
                status=None)
        self.assertEqual((self.folder / "precious").read_text(), SECRET + "\n")
