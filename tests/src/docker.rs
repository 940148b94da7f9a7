//! The machine's Docker engine, of which a test touches only what it made.

use std::env;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::{Image, Program, tools};

/// Reads the names of images until its input ends.
const REAPER: &str = r#"
trap '' HUP INT TERM
images=$(cat)
for label in "$2" "$3"; do
  for container in $("$1" ps --all --quiet --filter "label=$label"); do "$1" rm --force --volumes "$container"; done
done
for kind in network volume; do
  for one in $("$1" $kind ls --quiet --filter "label=$2"); do "$1" $kind rm "$one"; done
done
for image in $images; do "$1" rmi "$image"; done
"#;

/// Its images, its Compose project and its cluster's runners are removed when this is dropped, or the test is killed.
#[derive(Debug)]
pub struct Docker {
    /// A cluster handle, and a Compose project's name, that nobody else on the engine has.
    pub handle: String,
    reaper: Child,
}

impl Docker {
    /// `None` if the test cannot run, as with [`require`](tools::require).
    pub fn connect() -> Option<Self> {
        if !tools::require(&[&["docker"], Image::TOOLS].concat()) {
            return None;
        }
        if let Err(reason) = docker().arg("version").try_run("") {
            tools::skip(&format!("no Docker engine answers: {reason}"));
            return None;
        }
        let handle = format!("lab-{:08x}", fastrand::u32(..));
        let mut reaper = Command::new("/bin/sh");
        reaper.args(["-c", REAPER, "reaper"]).arg(tools::path("docker"));
        reaper.arg(format!("com.docker.compose.project={handle}")).arg(cluster_label(&handle));
        reaper.env_clear().env("PATH", tools::search_path()).env("DOCKER_HOST", Self::host()).process_group(0);
        let reaper = reaper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Some(Self { handle, reaper: reaper.expect("start /bin/sh") })
    }

    /// `DOCKER_HOST`, or else the usual socket.
    pub fn host() -> String {
        env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty()).unwrap_or("unix:///var/run/docker.sock".into())
    }

    pub fn load(&self, image: &Image) {
        let mut names = self.reaper.stdin.as_ref().expect("the reaper has a pipe");
        writeln!(names, "{}", image.name).expect("tell the reaper of an image");
        docker().args(["load", "--input"]).arg(image.archive()).run();
    }

    /// The command's stdout. It must succeed.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        docker().args(args).run().trim().into()
    }

    /// The ids of the cluster's containers, running or not.
    pub fn runners(&self) -> Vec<String> {
        self.containers(&[])
    }

    pub fn runners_of(&self, run_id: &str) -> Vec<String> {
        self.containers(&["--filter", &format!("label=fleet.tender.dev/run={run_id}")])
    }

    fn containers(&self, filters: &[&str]) -> Vec<String> {
        let ours = format!("label={}", cluster_label(&self.handle));
        self.run(&[&["ps", "--all", "--quiet", "--filter", &ours], filters].concat()).lines().map(Into::into).collect()
    }
}

impl Drop for Docker {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.reaper.wait();
    }
}

fn cluster_label(handle: &str) -> String {
    format!("fleet.tender.dev/cluster={handle}")
}

fn docker() -> Program {
    Program::tool("docker").env("DOCKER_HOST", Docker::host())
}
