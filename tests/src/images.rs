//! Container images made of local binaries, as the archives that `docker load` and `ctr images import` take.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tar::{Builder, EntryType, Header};
use tempfile::TempDir;

use crate::{Program, temp_dir, tools};

const PATH: &str = "PATH=/usr/local/bin:/usr/bin:/bin";

/// An archive, which is removed when dropped.
#[derive(Debug)]
pub struct Image {
    /// Unique, and in a registry that cannot exist, so nothing is ever pulled in its place.
    pub name: String,
    dir: TempDir,
}

impl Image {
    /// What to [`require`](tools::require) first.
    pub const TOOLS: &[&str] = &["busybox", "ldd", "bash"];

    /// Every busybox command in `/bin`, and no C library.
    pub fn busybox() -> Self {
        Self::build("busybox", Layer::new().busybox(), json!({"Cmd": ["/bin/sh"], "Env": [PATH]}))
    }

    /// One file, `/bin/echo`: no shell, no `/etc` and no `/tmp`.
    pub fn without_shell() -> Self {
        Self::build("no-shell", Layer::new().program("bin/echo", &tools::path("busybox")), json!({}))
    }

    /// Like one built on Plural's harness image, with glibc and `/bin/bash` too. Its entrypoint fails, `/plural` and
    /// `/home/nonroot` belong to its user 65532, and it sets `FROM_IMAGE=kept`.
    pub fn like_plural() -> Self {
        let passwd = "root:x:0:0:root:/root:/bin/sh\nnonroot:x:65532:65532::/home/nonroot:/bin/sh\n";
        let layer = Layer::new().busybox().with_libraries("bin/bash", &tools::path("bash"));
        let layer = layer.file("harness", 0o755, b"#!/bin/sh\necho the entrypoint ran >&2\nexit 9\n");
        let layer = layer.file("etc/passwd", 0o644, passwd.as_bytes());
        let layer = layer.file("etc/nsswitch.conf", 0o644, b"passwd: files\nhosts: myhostname\n");
        let config = json!({
            "Entrypoint": ["/harness", "--working-dir=/plural"], "Cmd": ["--help"], "WorkingDir": "/plural",
            "User": "65532:65532", "Env": [PATH, "HOME=/home/nonroot", "FROM_IMAGE=kept"],
            "Volumes": {"/var/cache/tools": {}},
        });
        Self::build("like-plural", layer.folder("plural", 65532).folder("home/nonroot", 65532), config)
    }

    /// The static harness alone, as `/tender-harness`.
    pub fn harness() -> Self {
        let config = json!({"Entrypoint": ["/tender-harness"], "User": "65535:65535"});
        Self::build("harness", Layer::new().program("tender-harness", tools::harness()), config)
    }

    /// Laid out as `deploy/Dockerfile` does it, with busybox but without git or helm: enough for a worker. It can be
    /// its own `harness_image`.
    pub fn tender_without_renderers() -> Self {
        Self::build("tender", Layer::new().tender(), tender_config())
    }

    /// The same with helm, kustomize, and a git that reads `git://` URLs: enough for the control plane.
    pub fn tender() -> Self {
        Self::build("tender", Layer::new().tender().renderers(), tender_config())
    }

    /// The same with what the scripts of `deploy/compose` take from Debian, and a git that reads `file://` URLs too.
    pub fn tender_for_compose() -> Self {
        let layer = Layer::new().tender().renderers().with_libraries("bin/bash", &tools::path("bash"));
        let layer = layer.with_libraries("usr/bin/openssl", &tools::path("openssl"));
        // An HTTP client cannot be made on a system that trusts nobody.
        let request = "req -config /dev/null -x509 -newkey rsa:2048 -nodes -keyout key -subj /CN=nobody";
        let authority = Program::tool("openssl").args(request.split(' ')).run();
        let layer = layer.file("etc/ssl/certs/ca-certificates.crt", 0o644, authority.as_bytes());
        Self::build("tender", layer.link("usr/bin/git-upload-pack", "git"), tender_config())
    }

    /// Each of the lab's tools in `/usr/local/bin`, where the images of Kubernetes have them. There is no shell.
    pub fn of_tools(names: &[&str]) -> Self {
        let add =
            |layer: Layer, name: &&str| layer.with_libraries(&format!("usr/local/bin/{name}"), &tools::path(name));
        Self::build(names[0], names.iter().fold(Layer::new(), add), json!({"Env": [PATH]}))
    }

    /// Like the official image: it runs as nobody, in `/prometheus`.
    pub fn prometheus() -> Self {
        let layer = Layer::new().with_libraries("bin/prometheus", &tools::path("prometheus"));
        let config = json!({"Entrypoint": ["/bin/prometheus"], "User": "65534", "WorkingDir": "/prometheus"});
        Self::build("prometheus", layer.folder("prometheus", 65534), config)
    }

    /// Like the official image: `nats-server` as the entrypoint, and no shell.
    pub fn nats() -> Self {
        let layer = Layer::new().with_libraries("usr/local/bin/nats-server", &tools::path("nats-server"));
        Self::build("nats", layer, json!({"Entrypoint": ["nats-server"], "Env": [PATH]}))
    }

    /// The name's two parts, as charts take them.
    pub fn repository_and_tag(&self) -> (&str, &str) {
        self.name.rsplit_once(':').expect("the name has a tag")
    }

    pub fn archive(&self) -> PathBuf {
        self.dir.path().join("image.tar")
    }

    fn build(kind: &str, layer: Layer, mut config: Value) -> Self {
        let name = format!("tender-lab.invalid/{kind}:{:016x}", fastrand::u64(..));
        // The label gives each image an id of its own, so that removing one leaves the others.
        config["Labels"] = json!({"tender-lab": name});
        let layer = layer.finish();
        let digest = digest(&layer);
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let rootfs = json!({"type": "layers", "diff_ids": [digest]});
        let config = json!({"architecture": architecture, "os": "linux", "config": config, "rootfs": rootfs});
        let manifest = json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        let archive = Layer::new().file("layer.tar", 0o644, &layer);
        let archive = archive.file("config.json", 0o644, config.to_string().as_bytes());
        let archive = archive.file("manifest.json", 0o644, manifest.to_string().as_bytes());
        let image = Self { name, dir: temp_dir() };
        fs::write(image.archive(), archive.finish()).expect("write an image");
        image
    }
}

fn tender_config() -> Value {
    json!({"Entrypoint": ["tender"], "User": "65535:65535", "Env": [PATH, "HOME=/home/tender"]})
}

/// An unoptimised build would take many seconds over a layer that holds Tender.
fn digest(layer: &[u8]) -> String {
    let file = tempfile::NamedTempFile::new().expect("create a file for a layer");
    fs::write(&file, layer).expect("write a layer");
    format!("sha256:{}", &Program::tool("busybox").arg("sha256sum").arg(file.path()).run()[..64])
}

struct Layer {
    tar: Builder<Vec<u8>>,
    paths: Vec<PathBuf>,
}

impl Layer {
    fn new() -> Self {
        Self { tar: Builder::new(Vec::new()), paths: vec![PathBuf::new()] }
    }

    fn busybox(self) -> Self {
        let layer = self.program("bin/busybox", &tools::path("busybox"));
        let commands = Program::tool("busybox").arg("--list").run();
        let commands = commands.lines().filter(|name| *name != "busybox");
        commands.fold(layer, |layer, command| layer.link(&format!("bin/{command}"), "busybox"))
    }

    fn tender(self) -> Self {
        let passwd = "root:x:0:0:root:/root:/bin/sh\ntender:x:65535:65535::/home/tender:/bin/sh\n";
        let layer = self.busybox().with_libraries("usr/local/bin/tender", tools::tender());
        let layer = layer.program("usr/local/bin/tender-harness", tools::harness());
        let layer = layer.link("tender-harness", "usr/local/bin/tender-harness");
        layer.file("etc/passwd", 0o644, passwd.as_bytes()).folder("home/tender", 65535).folder("tmp", 65535)
    }

    fn renderers(self) -> Self {
        let layer = self.with_libraries("usr/bin/git", &tools::path("git"));
        let layer = layer.program("usr/local/bin/kustomize", &tools::path("kustomize"));
        layer.program("usr/local/bin/helm", &tools::path("helm"))
    }

    fn link(mut self, path: &str, target: &str) -> Self {
        self.tar.append_link(&mut header(EntryType::Symlink, 0o777, 0, 0), path, target).expect("add a link");
        self
    }

    fn with_libraries(self, path: &str, program: &Path) -> Self {
        // It fails for a static program.
        let listing = Program::tool("ldd").arg(program).try_run("").unwrap_or_default();
        let libraries = listing.split_whitespace().filter_map(|word| Some((word.strip_prefix('/')?, Path::new(word))));
        libraries.fold(self.program(path, program), |layer, (path, library)| layer.program(path, library))
    }

    fn program(self, path: &str, source: &Path) -> Self {
        let content = fs::read(source).unwrap_or_else(|error| panic!("cannot read {}: {error}", source.display()));
        self.file(path, 0o755, &content)
    }

    fn file(self, path: &str, mode: u32, content: &[u8]) -> Self {
        self.add(path.as_ref(), header(EntryType::Regular, mode, 0, content.len()), content)
    }

    fn folder(self, path: impl AsRef<Path>, owner: u64) -> Self {
        self.add(path.as_ref(), header(EntryType::Directory, 0o755, owner, 0), &[])
    }

    fn add(mut self, path: &Path, mut header: Header, content: &[u8]) -> Self {
        if self.paths.iter().any(|known| known == path) {
            return self;
        }
        self = self.folder(path.parent().expect("the root is known"), 0);
        self.paths.push(path.into());
        self.tar.append_data(&mut header, path, content).expect("add to a layer");
        self
    }

    fn finish(self) -> Vec<u8> {
        self.tar.into_inner().expect("end a layer")
    }
}

fn header(kind: EntryType, mode: u32, owner: u64, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner);
    header.set_gid(owner);
    header.set_mtime(0);
    header.set_size(size as u64);
    header
}
