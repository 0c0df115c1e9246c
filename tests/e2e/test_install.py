"""Set-up, installation, packages, the man page and shell completion."""

import os
import re
import shutil
import subprocess
import unittest

import harness
from harness import IPCPROF, ROOT, alone, ipcprof, needs, slow
from making import BUILD, fake, make, run

COMMANDS = ["record", "report", "view", "annotate", "diff", "demo", "doctor"]
needs_checkout = unittest.skipUnless((ROOT / ".git").exists(), "this is no git checkout")


def options_of(*command):
    listed = ipcprof(*command, "--help").stdout
    return set(re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", listed, re.MULTILINE)) - {"--help"}


class Installing(harness.TestCase):
    def assert_works(self, program):
        target = harness.build("two_phases.c")
        report = run(program, "-d", "1", "--", target, "100", "0", cwd=self.folder).stdout
        self.assertRegex(report, r"\d%.* two_phases\.c:\d+")
        lesson = run(program, "demo", "accumulators", cwd=self.folder).stdout
        self.assertIn("the work per second", " ".join(lesson.split()))

    def test_prefix_and_destdir(self):
        places = [f"BUILD={BUILD}", f"DESTDIR={self.folder}/a stage", "PREFIX=/opt/tools"]
        make("install", *places)
        root = self.folder / "a stage/opt/tools"
        for name in ["share/man/man1/ipcprof.1", "share/bash-completion/completions/ipcprof",
                     "share/zsh/site-functions/_ipcprof", "share/doc/ipcprof/docs/reference/figures.md",
                     "share/doc/ipcprof/docs/examples/swarm.cpp"]:
            self.assertTrue((root / name).is_file(), name)
        self.assertEqual(run(root / "bin/ipcprof", "--version").stdout, ipcprof("-V").stdout)
        make("uninstall", *places)
        self.assertEqual([path for path in root.rglob("*") if path.is_file()], [])

    @slow
    @needs("dpkg-deb", "dpkg-shlibdeps")
    def test_the_package_works_outside_the_checkout(self):
        make("deb", f"BUILD={BUILD}", f"PACKAGES_FOLDER={self.folder}")
        (package,) = self.folder.glob("ipcprof_*.deb")
        self.assertIn("libdw1", run("dpkg-deb", "--field", package, "Depends").stdout)
        run("dpkg-deb", "--extract", package, self.folder / "root")
        self.assert_works(self.folder / "root/usr/bin/ipcprof")

    def clone(self):
        (self.folder / ".gitconfig").write_text("[safe]\ndirectory = *\n")  # for a run under sudo
        run("git", "clone", "-q", "--depth=1", f"file://{ROOT}", self.folder / "clone",
            env={**os.environ, "HOME": str(self.folder)})
        return self.folder / "clone"

    def assert_installs(self, tree, compiler):
        make("install", f"-j{os.cpu_count()}", f"CC={compiler}", "CFLAGS=-O0", "WERROR=1",
             f"PREFIX={self.folder}/usr", folder=tree)
        shutil.rmtree(tree)
        self.assert_works(self.folder / "usr/bin/ipcprof")

    @slow
    @alone
    @needs("git")
    @needs_checkout
    def test_a_clone_builds_with_gcc_and_works(self):
        self.assert_installs(self.clone(), "gcc")

    @slow
    @needs("git", "clang")
    @needs_checkout
    def test_the_archive_builds_with_clang_and_works(self):
        clone = self.clone()
        make("dist", folder=clone)
        (archive,) = (clone / "build").glob("ipcprof-*.tar.gz")
        run("tar", "-xf", archive, "-C", self.folder)
        (tree,) = self.folder.glob("ipcprof-*")
        self.assert_installs(tree, "clang")


class SettingUp(harness.TestCase):
    def environment(self, **more):
        return {**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}", **more}

    def test_plain_make_names_what_is_missing_and_installs_nothing(self):
        fake(self.folder, "cc", 'input=$(cat); case $input in *Zydis*) exit 1 ;; esac')
        fake(self.folder, "apt-get", f"touch {self.folder}/installed")
        done = run("make", "-C", ROOT, f"BUILD={self.folder}/build", "CC=cc", status=2,
                   env=self.environment(MAKEFLAGS=""), stdin=subprocess.DEVNULL)
        self.assertIn("sudo apt-get install --no-remove libzydis-dev\n", done.stderr)
        self.assertFalse((self.folder / "installed").exists())

    def test_only_missing_packages_are_installed_and_it_says_so(self):
        fake(self.folder, "dpkg-query", 'case $* in *libzydis-dev) ;; *) echo installed ;; esac')
        fake(self.folder, "apt-cache", "echo '  Candidate: 1'")
        fake(self.folder, "apt-get", f'echo "$*" >>{self.folder}/calls')
        fake(self.folder, "sudo", 'exec "$@"')
        done = run(ROOT / "scripts/packages.sh", "install", "build", env=self.environment())
        self.assertIn("Installing with apt-get: libzydis-dev\n", done.stdout)
        self.assertRegex((self.folder / "calls").read_text(), r"install [^\n]*-\S+ libzydis-dev\n$")

    def install_with_conflicts(self, missing, conflicting, status=0):
        """Returns what apt was really asked to install, and the messages."""
        script = self.folder / "scripts/packages.sh"
        script.parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "scripts/packages.sh", script)
        calls = self.folder / "calls"
        calls.write_text("")
        fake(self.folder, "dpkg-query", f'case $4 in {"|".join(missing)}) ;; *) echo installed ;; esac')
        fake(self.folder, "apt-cache", "echo '  Candidate: 1'")
        fake(self.folder, "sudo", 'exec "$@"')
        fake(self.folder, "apt-get", f"""case "$* " in
            *--simulate*" {conflicting} "*) echo "Remv precious [1.0]" ;;
            *--simulate*) ;;
            install*) echo "$*" >>{calls} ;;
            esac""")
        done = run(script, "install", "build", "test", "test-all", env=self.environment(), status=status)
        return calls.read_text(), done.stderr

    def test_no_package_is_ever_removed(self):
        calls, said = self.install_with_conflicts(["libzydis-dev", "tmux"], "libzydis-dev", status=1)
        self.assertEqual(calls, "")
        self.assertIn("libzydis-dev, since that would remove precious", said)
        calls, said = self.install_with_conflicts(["nodejs", "tmux"], "nodejs")
        self.assertRegex(calls, r"^install .*--no-remove .*-\S+ tmux\n$")
        self.assertIn("Leaving out nodejs", said)
        calls, said = self.install_with_conflicts(["libunwind-dev"], "libunwind-dev")
        self.assertRegex(calls, r"-\S+ libunwind8\n$")
        self.assertTrue((self.folder / "build/libunwind").is_dir())

    def with_dnf(self, *words, status=0, compiler="true"):
        """Runs the script where there is dnf and no apt-get, and rpm lacks two packages."""
        for tool in "cat", "dirname", "id", "pkg-config", "true":
            if not (self.folder / tool).exists():
                (self.folder / tool).symlink_to(shutil.which(tool))
        fake(self.folder, "cc", compiler)
        fake(self.folder, "rpm", "case $3 in zydis-devel | check-devel) exit 1 ;; esac")
        fake(self.folder, "dnf", f'echo "$*" >>{self.folder}/calls')
        fake(self.folder, "sudo", 'exec "$@"')
        environment = {**os.environ, "PATH": str(self.folder), "CC": "cc"}
        return run(ROOT / "scripts/packages.sh", *words, env=environment, status=status)

    def test_dnf_installs_only_what_is_missing(self):
        said = self.with_dnf("install", "build", "test", "pmu").stderr
        self.assertRegex((self.folder / "calls").read_text(), r"^install( -\S+)+ zydis-devel check-devel\n$")
        self.assertIn('"pmu" are not known', said)

    def test_demangle_h_may_be_in_either_place(self):
        self.with_dnf("check", compiler="case $(cat) in *libiberty/*) exit 1 ;; esac")
        done = self.with_dnf("check", compiler="case $(cat) in *demangle*) exit 1 ;; esac", status=1)
        self.assertIn("sudo dnf install binutils-devel\n", done.stderr)

    def test_a_glib_that_is_too_old_is_named(self):
        (self.folder / "glib-2.0.pc").write_text("Name: GLib\nDescription: old\nVersion: 2.66.8\n")
        done = run(ROOT / "scripts/packages.sh", "check", status=1,
                   env=self.environment(CC="true", PKG_CONFIG_PATH=str(self.folder)))
        self.assertIn("needs GLib 2.68 or later, not 2.66.8", done.stderr)

    def may_profile(self, paranoid):
        fake(self.folder, "id", "echo 1000")
        fake(self.folder, "sudo", 'echo "as root"; exec "$@"')
        (self.folder / "paranoid").write_text(f"{paranoid}\n")
        return run(ROOT / "scripts/may-profile.sh", "echo", "two  words",
                   env=self.environment(PERF_EVENT_PARANOID_FILE=str(self.folder / "paranoid")))

    def test_sudo_is_used_only_where_profiling_is_refused(self):
        self.assertEqual(self.may_profile(2).stdout, "two  words\n")
        refused = self.may_profile(4)
        self.assertEqual(refused.stdout, "as root\ntwo  words\n")
        self.assertIn("perf_event_paranoid is 4", refused.stderr)


class Manual(harness.TestCase):
    def all_options(self):
        return options_of().union(*map(options_of, COMMANDS))

    @needs("man")
    def test_the_man_page_names_every_option(self):
        shown = run("man", "--warnings", "--no-hyphenation", "-l", ROOT / "docs/ipcprof.1",
                    env={**os.environ, "LC_ALL": "C", "MANWIDTH": "100"})
        self.assertEqual(shown.stderr, "")
        self.assertGreater(len(self.all_options()), 20)
        self.assertLessEqual(self.all_options(), set(re.findall(r"--[a-z-]+", shown.stdout)))

    def test_links_between_pages_lead_somewhere(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        links = [(page, link) for page in pages
                 for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
        self.assertGreater(len(links), len(pages))
        self.assertEqual([pair for pair in links if not (pair[0].parent / pair[1]).exists()], [])

    def test_every_json_field_is_documented(self):
        table = harness.profile("--method", "timer", "--", "true")
        documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/json.md").read_text()))
        self.assertEqual({*table, *table["total"], *table["events"][0]} - documented, set())

    def bash_offers(self, *words):
        script = ('source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _ipcprof "$1";'
                  'echo "${COMPREPLY[@]}"')
        return set(run("bash", "-c", script, "-", ROOT / "packaging/completion.bash", IPCPROF,
                       *words).stdout.split())

    def test_bash_completion(self):
        self.assertEqual(self.bash_offers(""), set(COMMANDS))
        self.assertEqual(self.bash_offers("diff", "--f"), {"--fail-above", "--format"})
        self.assertEqual(self.bash_offers("report", "--by", "l"), {"line", "loop"})
        self.assertEqual(self.bash_offers("--method", "=", "r"), {"replay"})
        self.assertIn(str(os.getpid()), self.bash_offers("-p", ""))

    @needs("zsh")
    def test_zsh_completion_offers_each_commands_options(self):
        script = ('_arguments() { print -l -- "$@" }; file=$1; shift; words=(ipcprof "$@" "");'
                  'CURRENT=$#words; complete() { source $file }; complete')
        for command in [[], *([name] for name in COMMANDS)]:
            specs = run("zsh", "-fc", script, "-", ROOT / "packaging/completion.zsh", *command)
            offered = set(re.findall(r"--[a-z-]+", specs.stdout)) - {"--version"}
            self.assertEqual(offered, options_of(*command), command)
