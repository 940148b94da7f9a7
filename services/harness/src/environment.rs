//! The variables that a step gets, on top of the harness's own.

use std::{collections::BTreeMap, env, ffi::OsString, net::Ipv4Addr, path::Path};

use anyhow::{Context, Result};

use crate::{
    stages::Stages,
    terraform::{Backend, shims},
};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// The last keeps Terragrunt's prefixes out of plans and outputs.
const FOR_TERRAFORM: [&str; 3] = ["TF_IN_AUTOMATION", "TG_NON_INTERACTIVE", "TG_TF_FORWARD_STDOUT"];

/// Also starts what they point to.
pub fn prepare(stages: &Stages, home: &Path) -> Result<Vec<(OsString, OsString)>> {
    let Stages { settings, inputs, .. } = stages;
    let mut all = BTreeMap::from([("HOME", OsString::from(home))]);
    all.insert("PATH", env::var_os("PATH").filter(|path| !path.is_empty()).unwrap_or(DEFAULT_PATH.into()));
    all.extend(inputs.terraform.iter().flat_map(|_| FOR_TERRAFORM).map(|name| (name, "true".into())));
    all.extend(inputs.environment.iter().map(|(name, value)| (name.as_str(), OsString::from(&value.0))));
    all.insert("TENDER_RUN_ID", (&settings.run.0).into());
    if let Some(backend) = stages.backend.as_ref().map(Backend::serve).transpose().context("cannot serve the state")? {
        all.extend(backend.into_iter().map(|(name, value)| (name, value.into())));
        keep_loopback_from_proxies(&mut all);
        if inputs.terraform.iter().any(|terraform| terraform.program == "terragrunt")
            && let Some(path) = all.get_mut("PATH")
        {
            *path =
                shims::install(&stages.dir.join("shims"), path).context("cannot put Terragrunt's tools in place")?;
        }
    }
    Ok(all.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// Programs differ in which spelling they prefer, so one that is unset takes the other's hosts.
fn keep_loopback_from_proxies(all: &mut BTreeMap<&str, OsString>) {
    let read = |name| all.get(name).cloned().or_else(|| env::var_os(name)).filter(|hosts| !hosts.is_empty());
    let (upper, lower) = (read("NO_PROXY"), read("no_proxy"));
    for (name, hosts) in [("NO_PROXY", upper.clone().or(lower.clone())), ("no_proxy", lower.or(upper))] {
        let hosts = match hosts {
            Some(every) if every == "*" => every,
            Some(hosts) => format!("{},{}", hosts.display(), Ipv4Addr::LOCALHOST).into(),
            None => Ipv4Addr::LOCALHOST.to_string().into(),
        };
        all.insert(name, hosts);
    }
}
