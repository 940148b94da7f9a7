//! The five objects of a service: as a chart, as Liquid, and as each cluster should get them.

use serde_json::{Value, json};

/// The API root and the plural of each of [`objects`].
pub const KINDS: [(&str, &str); 5] = [
    ("/api/v1", "configmaps"),
    ("/api/v1", "serviceaccounts"),
    ("/api/v1", "services"),
    ("/api/v1", "secrets"),
    ("/apis/rbac.authorization.k8s.io/v1", "roles"),
];

pub type Files = Vec<(String, String)>;

pub fn region(cluster: &str) -> String {
    format!("region-{cluster}")
}

pub fn objects(service: &str, namespace: &str, region: &str, release: &str) -> [Value; 5] {
    let object = |api_version: &str, kind: &str, mut rest: Value| {
        (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
        rest["metadata"] = json!({"name": service, "namespace": namespace, "labels": {"service": service}});
        rest
    };
    let headless =
        json!({"clusterIP": "None", "selector": {"service": service}, "ports": [{"name": "http", "port": 80}]});
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}]);
    [
        object("v1", "ConfigMap", json!({"data": {"region": region, "release": release}})),
        object("v1", "ServiceAccount", json!({})),
        object("v1", "Service", json!({"spec": headless})),
        object("v1", "Secret", json!({"data": {"token": "ZXhhbXBsZQ=="}})),
        object("rbac.authorization.k8s.io/v1", "Role", json!({"rules": rules})),
    ]
}

/// Whether `live` has every field of `wanted`.
pub fn holds(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, field)| holds(&live[name], field)),
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(live, item)| holds(live, item))
        }
        _ => live == wanted,
    }
}

/// The folder `chart`. It takes the values `cluster`, `region` and `release`.
pub fn chart() -> Files {
    let templates =
        objects("{{ .Release.Name }}", "{{ .Values.cluster }}", "{{ .Values.region }}", "{{ .Values.release }}");
    let mut files = one_file_each("chart/templates", "yaml", &templates);
    files.push(("chart/Chart.yaml".into(), "apiVersion: v2\nname: service\nversion: 0.1.0\n".into()));
    files.push(("chart/values.yaml".into(), "cluster: default\nregion: none\nrelease: none\n".into()));
    files
}

/// A folder with the service's name, at the release `r1`.
pub fn liquid(service: &str) -> Files {
    let templates = objects(service, "{{ cluster.handle }}", "{{ cluster.metadata.region }}", "r1");
    one_file_each(service, "yaml.liquid", &templates)
}

pub fn one_file_each(folder: &str, extension: &str, objects: &[Value]) -> Files {
    let file = |(number, object)| (format!("{folder}/{number}.{extension}"), format!("{object:#}\n"));
    objects.iter().enumerate().map(file).collect()
}

pub fn repository(files: &Files) -> tender_tests::GitRepo {
    let repo = tender_tests::GitRepo::init();
    repo.commit(&files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>());
    repo
}
