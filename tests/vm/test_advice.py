"""Advice on cgroup v2: the kernel must take the printed commands, and the loss must end."""
from harness import boot, on_kernels

CASES = {
    "limit": "cgroup limit/victim; set_quota limit 30000; set_quota limit/victim 10000",
    "weight": "cgroup weight/victim; cgroup hog; set_weight weight 4; "
              "load --cgroup $CG/hog --cpus 1 --seconds 20 >/dev/null &\n:",
}


@on_kernels()
class Pasted:
    def test_the_first_advice_ends_the_loss(self):
        guest = boot(self.kernel, "".join(f"""
            {plant}
            load --cgroup $CG/{name}/victim --cpus 1 --seconds 20 >/dev/null &
            sleep 0.5
            capture {name} schedblame $BTF -d 1s --cgroup /{name}/victim
            sed -n '/^Or: /q; /^  echo /p' {name}.stdout >pasted
            capture {name}.pasted sh -ex pasted
            capture {name}.after schedblame $BTF -d 1s --json --cgroup /{name}/victim
            stop_loads""" for name, plant in CASES.items()))
        for name, files in (("limit", ["limit/cpu.max", "limit/victim/cpu.max"]),
                            ("weight", ["weight/cpu.weight"])):
            with self.subTest(name):
                pasted, answer = guest.command(f"{name}.pasted"), guest.command(name).stdout
                self.assertEqual(pasted.returncode, 0, pasted)
                self.assertEqual(pasted.stderr.count("+ echo"), len(files), answer)
                for file in files:
                    self.assertIn(f"> /sys/fs/cgroup/{file}\n", answer)
                row, = guest.command(f"{name}.after").json()[0]["workloads"]
                self.assertLess(row["external_ns"] + row["throttled_ns"], row["run_ns"] / 10)
