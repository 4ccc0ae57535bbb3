"""What a site adds to the lab's hosts for one test: servers, modules, GPU libraries and an awkward login."""

from tests.lab.host import HERE, TOOLS, wait_for

OUTSIDE_PORT, BUCKET_PORT = 18080, 18090
KEYS = {"LAB_ACCESS_KEY": "lab-access-key", "LAB_SECRET_KEY": "lab-secret/key+1"}
BUCKETS = "/var/tmp/buckets"


def standin(name):
    return (HERE / "standins" / name).read_text()


def serve(lab, host, name, command, listening):
    pid = f"$(cat {host.pid_file(name)})"
    lab.undo(host, f"kill {pid} || true; while kill -0 {pid}; do sleep 0.05; done 2>/dev/null")
    host.daemon(name, command)
    wait_for(lambda: listening in host.sh("ss -ln"), name)


def serve_outside(lab, host, address):
    """The `site:` settings for an index, a model and a registry on this host."""
    lab.plant(host, "/opt/outside.py", standin("outside.py"))
    serve(lab, host, "outside", f"python3 /opt/outside.py {OUTSIDE_PORT}", f":{OUTSIDE_PORT}")
    url = f"http://{address}:{OUTSIDE_PORT}"
    urls = {"package_index": f"{url}/simple", "model_url": f"{url}/model", "image_url": f"{url}/v2/big/manifests/1"}
    return urls | {"torch_space": "1 MB"}


def serve_bucket(lab, host, address, monkeypatch):
    """The `site.object_storage` settings for a real MinIO on this host."""
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    lab.hide(host, BUCKETS)
    host.sh(f"mkdir -p {BUCKETS}/audit")
    keys = "MINIO_ROOT_USER={LAB_ACCESS_KEY} MINIO_ROOT_PASSWORD={LAB_SECRET_KEY}".format(**KEYS)
    options = f"--quiet --address :{BUCKET_PORT} --certs-dir {BUCKETS}/.certs"
    command = f"env {keys} MINIO_CI_CD=1 MINIO_UPDATE=off MINIO_BROWSER=off minio server {options} {BUCKETS}"
    serve(lab, host, "minio", command, f":{BUCKET_PORT}")
    ready = f"curl -sf http://127.0.0.1:{BUCKET_PORT}/minio/health/cluster"
    wait_for(lambda: host.run(ready).returncode == 0, "MinIO")
    variables = dict(zip(("access_key_env", "secret_key_env"), KEYS, strict=True))
    return {"endpoint": f"http://{address}:{BUCKET_PORT}", "bucket": "audit", "object_size": "10 MiB"} | variables


def install_docker(lab, host, *, daemon):
    """The real client; its daemon is a stand-in."""
    lab.plant(host, "/usr/local/bin/docker", f'#!/bin/sh\nexec {TOOLS}/bin/docker "$@"\n', 0o755)
    if daemon:
        lab.hide(host, "/run/docker.sock")
        lab.plant(host, "/opt/outside.py", standin("outside.py"))
        serve(lab, host, "docker", "python3 /opt/outside.py /run/docker.sock", "/run/docker.sock")


def build_gpu_libraries(lab):
    """In /data/gpu, which every host sees, beside a stand-in nvcc."""
    lab.plant(lab.login, "/data/gpu/nvcc", standin("nvcc"), 0o755)
    lab.login.sh(
        "cd /data/gpu; gcc -shared -fPIC -o all.so -x c -\n"
        "for name in libnccl.so.2 libgdrapi.so.2 libibverbs.so.1 libcuda.so.1; do ln -s all.so $name; done",
        stdin=standin("gpu_libraries.c"),
    )


def offer_module(lab, host, name, **variables):
    """A real Lmod module that puts /data/gpu on the paths."""
    lines = ['prepend_path("PATH", "/data/gpu")', 'prepend_path("LD_LIBRARY_PATH", "/data/gpu")']
    lines += [f'setenv("{variable}", "{value}")' for variable, value in variables.items()]
    lab.plant(host, f"/opt/modules/{name}/1.lua", "\n".join(lines))
    lab.plant(host, "/etc/profile.d/modules.sh", "export MODULEPATH=/opt/modules\n. /usr/share/lmod/lmod/init/bash\n")


def make_awkward(lab, host):
    """A banner, a talkative profile that changes directory, tcsh, a German locale and a noexec /tmp."""
    assert host.sh("LC_ALL=de_DE.UTF-8 locale decimal_point") == ",\n"
    noise = "echo 'Welcome! end'; echo fault=noise; cd /\n"
    lab.plant(host, "/etc/motd", "Authorised users only\n")
    lab.plant(host, "/etc/profile.d/noise.sh", noise + "export LC_ALL=de_DE.UTF-8 LANGUAGE=de\n")
    for path in ("/etc/csh.cshrc", "/etc/csh.login"):
        lab.plant(host, path, noise + "setenv LC_ALL de_DE.UTF-8; setenv LANGUAGE de\n")
    lab.plant(host, "/etc/passwd", host.sh(r"sed '/^tenant:/s|/bin/bash|/bin/tcsh|' /etc/passwd"))
    lab.undo(host, "umount -l /tmp")
    host.sh("mount --bind /tmp /tmp; mount -o remount,bind,noexec /tmp")


def mount_dead_server(lab, host, path):
    """A FUSE mount whose server never answers, so that whoever asks it hangs."""
    lab.hide(host, path)
    lab.hide(host, "/dev/lab-fuse")
    host.sh(f"mkdir {path}; mknod /dev/lab-fuse c 10 229")
    options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
    lab.undo(host, f"umount -l -c {path} || true")
    lab.undo(host, f"kill $(cat {host.pid_file('dead-server')}) || true")
    lab.plant(
        host,
        "/opt/dead.sh",
        f"exec 3<>/dev/lab-fuse; mount -i -t fuse.juicefs -o {options} dead {path}; exec sleep 600",
    )
    host.daemon("dead-server", "sh /opt/dead.sh")
    wait_for(lambda: f" {path} " in host.sh("cat /proc/mounts"), "the mount", 30)
