use serde_json::{Value, json};
use tender_proto::{expand::Credentials, ids::ResourceKey, kinds::Base64Bytes, trace::Trace};

use super::*;
use crate::{Options, core::catalog::Catalog};

fn resource(kind: Kind, namespace: &str, name: &str, spec: Value) -> Resource {
    Resource {
        key: ResourceKey::new(kind, namespace, name),
        uid: name.into(),
        generation: 1,
        labels: BTreeMap::new(),
        annotations: BTreeMap::new(),
        spec,
        warnings: Vec::new(),
        created: jiff::Timestamp::UNIX_EPOCH,
        changed_by: "someone".into(),
        confined_to: None,
        edits: Default::default(),
        ownership: None,
        trace: Trace::start(),
        deletion: None,
    }
}

fn secret(namespace: &str, name: &str, entries: &[(&str, &str)]) -> Resource {
    let data: BTreeMap<_, _> = entries.iter().map(|(key, text)| (*key, Base64Bytes((*text).into()))).collect();
    resource(Kind::Secret, namespace, name, json!({"data": data}))
}

fn hidden(text: &str) -> Option<Hidden> {
    Some(Hidden(text.into()))
}

/// The definition of a service in the namespace `apps`, and what it waits for.
fn read(template: Value, others: &[Resource]) -> (Definition, Vec<String>) {
    let mut catalog = Catalog::default();
    for other in others {
        catalog.set_resource(other.clone(), 1);
    }
    let service = resource(Kind::ServiceDeployment, "apps", "web", template.clone());
    let settings =
        Settings { options: Options::default(), epoch: 1, restored: None, digest_key: [1; 32], blob_key: [2; 32] };
    let mut references = References::new(&catalog, &service);
    let template = serde_json::from_value(template).unwrap();
    (Definition::read("web", &service, &template, &mut references, &settings), references.waiting)
}

fn credentials((definition, waiting): (Definition, Vec<String>)) -> Credentials {
    assert_eq!(waiting, [""; 0]);
    let Some(Source::Chart { credentials, .. }) = definition.chart else { panic!("no chart") };
    credentials
}

#[test]
fn the_template_reaches_the_recipe_and_only_a_secrets_values_are_sensitive() {
    let template = json!({
        "repositoryRef": {"name": "fleet"},
        "sources": [{"path": "crds", "git": {"ref": "main", "folder": "a"}}],
        "renderers": [{"path": "crds", "type": "HELM", "helm": {"values": "a: 1"}}],
        "kustomize": {"path": "base", "envsubst": true},
        "configuration": {"size": "large"},
        "configurationRef": {"name": "values"},
        "syncConfig": {"requireOwnership": false, "diffNormalizers": [{"jsonPointers": ["/spec/replicas"]}]},
    });
    let fleet = resource(Kind::GitRepository, "", "fleet", json!({"url": "https://git.example/fleet"}));
    let (definition, waiting) =
        read(template, &[fleet, secret("apps", "values", &[("key", "k3y"), ("size", "small")])]);
    assert_eq!(waiting, [""; 0]);
    let [(path, source)] = &definition.extra[..] else { panic!("not one source") };
    assert_eq!((path.as_str(), definition.sources().collect::<Vec<_>>()), ("crds", vec![source]));
    let Recipe { renderers, kustomize, configuration, sensitive, options, .. } = definition.recipe;
    assert_eq!(renderers[0].helm.as_ref().unwrap().values_texts[0].1.0, "a: 1");
    assert!(kustomize == Some(KustomizeOptions { path: "base".into(), enable_helm: false, envsubst: true }));
    assert_eq!((configuration["key"].0.as_str(), configuration["size"].0.as_str()), ("k3y", "large"));
    assert_eq!(sensitive, ["k3y"]);
    assert!(options.take_owned && options.normalizers[0].json_pointers == ["/spec/replicas"]);

    let (bare, waiting) = read(json!({}), &[]);
    assert_eq!((bare.sources().count(), waiting.len()), (0, 0));
}

#[test]
fn a_charts_url_finds_the_credentials_of_its_own_repository_only() {
    let chart = |url: &str| json!({"helm": {"url": url, "chart": "web"}});
    let repository = |namespace, auth: Value| {
        resource(Kind::PluralHelmRepository, namespace, "charts", json!({"url": "https://c.example/", "auth": auth}))
    };
    let mut others = vec![
        repository("admin", json!({"basic": {"username": "ci", "passwordSecretRef": {"name": "login"}}})),
        secret("admin", "login", &[("password", "pw")]),
    ];
    let basic = Credentials { username: hidden("ci"), password: hidden("pw"), ..Credentials::default() };
    assert_eq!(credentials(read(chart("https://c.example"), &others)), basic);
    assert_eq!(credentials(read(chart("https://c.example.org"), &others)), Credentials::default());

    others.push(repository("apps", json!({"bearer": {"tokenSecretKeyRef": {"name": "login", "key": "t"}}})));
    assert!(read(chart("https://c.example"), &others).1[0].contains("login, which does not exist"));
    others.push(secret("apps", "login", &[("t", "t0ken\n")]));
    let bearer = Credentials { bearer_token: hidden("t0ken"), ..Credentials::default() };
    assert_eq!(credentials(read(chart("https://c.example"), &others)), bearer);
}

#[test]
fn a_flux_repository_gives_its_login_certificates_and_interval() {
    let read = |login: &[_], certificates: &[_]| {
        let spec = json!({
            "url": "oci://r.example:5000/charts", "type": "oci", "insecure": true, "interval": "1h",
            "secretRef": {"name": "login"}, "certSecretRef": {"name": "tls"},
        });
        let repository = resource(Kind::HelmRepository, "flux", "charts", spec);
        let template = json!({"helm": {"chart": "web", "repository": {"name": "charts", "namespace": "flux"}}});
        read(template, &[repository, secret("flux", "login", login), secret("flux", "tls", certificates)])
    };
    let (plain, authority) = ([("username", "ci"), ("password", "p:w")], [("ca.crt", "ca")]);
    let docker = r#"{"auths": {"r.example": {"auth": "YTpi"}, "https://r.example:5000": {"auth": "Y2k6cDp3"}}}"#;
    let (username, password, ca_certificate) = (hidden("ci"), hidden("p:w"), hidden("ca"));
    let wanted = Credentials { username, password, ca_certificate, plain_http: true, ..Credentials::default() };
    assert_eq!(credentials(read(&plain, &authority)), wanted);
    assert_eq!(credentials(read(&[(".dockerconfigjson", docker)], &authority)), wanted);
    assert_eq!(read(&plain, &authority).0.interval, Duration::from_secs(3600));
    assert!(read(&plain, &[("tls.crt", "c")]).1[0].contains("`tls.key`"));
    assert!(read(&[("user", "ci")], &authority).1[0].contains("`username`"));
}
