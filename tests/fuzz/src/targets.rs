//! What must hold for any input. A target gives `Some` if its parser accepted the input.

use std::sync::LazyLock;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tempfile::TempDir;
use tender_liquid::{Options, Template};
use tender_manifest::yaml;
use tender_proto::{
    codec,
    ids::Hidden,
    mask,
    membership::JoinToken,
    rpc,
    scrub::Scrubber,
    subjects::{self, Caller},
    task::{Bundle, Task},
    terraform::StateSummary,
    trace::Trace,
};

pub type Target = fn(&[u8]) -> Option<()>;

/// Each has a folder of its name in `seeds`.
pub const TARGETS: [(&str, Target); 7] = [
    ("yaml", yaml),
    ("manifest", manifest),
    ("liquid", liquid),
    ("variant", variant),
    ("wire", wire),
    ("words", words),
    ("masking", masking),
];

/// What was read can be written, and reads back the same.
fn yaml(bytes: &[u8]) -> Option<()> {
    for document in yaml::documents(str::from_utf8(bytes).ok()?).ok()? {
        let written = yaml::to_string(&document).expect("what was read can be written");
        match yaml::documents(&written) {
            // Such a key is written without quotes, and is then taken for a slip in pasting.
            Err(error) if error.message.contains("no-break space") && document.to_string().contains("\"\u{a0}") => {}
            read => assert_eq!(read, Ok(vec![document]), "{written}"),
        }
    }
    Some(())
}

/// The API accepts, unchanged, whatever the command line has.
fn manifest(bytes: &[u8]) -> Option<()> {
    let report = tender_manifest::read("file", bytes, "default");
    for manifest in &report.manifests {
        let again = tender_manifest::check(manifest.to_object(), "other");
        let objects: Vec<_> = again.manifests.iter().map(|it| it.to_object()).collect();
        assert_eq!(objects, [manifest.to_object()], "{:?}", again.diagnostics);
    }
    (!report.has_errors() && !report.manifests.is_empty()).then_some(())
}

/// The output keeps to its limit, and is the same each time unless it says that it generates.
fn liquid(bytes: &[u8]) -> Option<()> {
    static BINDINGS: LazyLock<Value> = LazyLock::new(|| {
        let cluster = json!({"handle": "é-1", "version": "1.34.1", "tags": {"tier": "edge"}});
        json!({"cluster": cluster, "list": [3, "a", null, 2.5, {"k": [true]}], "n": i64::MAX})
    });
    let text = str::from_utf8(bytes).ok()?;
    let include = |_: &str| Some(text.to_owned());
    let options = Options { max_output: 1 << 16, max_steps: 20_000, include: Some(&include), strict: false };
    let template = Template::parse("file", text).ok()?;
    let output = template.render(&BINDINGS, &options).ok()?;
    assert!(output.text.len() <= options.max_output);
    assert!(output.generated || template.render(&BINDINGS, &options).ok() == Some(output));
    Some(())
}

/// Loading evaluates constant expressions too. No job is run, and nothing that could read another file is tried.
fn variant(bytes: &[u8]) -> Option<()> {
    static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());
    let text = String::from_utf8_lossy(bytes);
    (!text.contains("import") && !text.contains("file")).then_some(())?;
    std::fs::write(FOLDER.path().join("main.variant"), bytes).unwrap();
    let program = tender_variant::Program::load(FOLDER.path());
    assert!(!program.as_ref().is_err_and(|error| error.to_string().ends_with("the parser failed")));
    program.ok()?.help(&[]).map(drop)
}

/// What a cluster sends or is sent can be passed on.
fn wire(bytes: &[u8]) -> Option<()> {
    fn pass_on<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<()> {
        let written = codec::encode(&codec::decode::<T>(bytes).ok()?).unwrap();
        assert_eq!(codec::encode(&codec::decode::<T>(&written).unwrap()).unwrap(), written);
        Some(())
    }
    let readers: [Target; 9] = [
        pass_on::<rpc::Hello>,
        pass_on::<rpc::SendReports>,
        pass_on::<rpc::AppendLog>,
        pass_on::<rpc::Finish>,
        pass_on::<rpc::SavePlan>,
        pass_on::<rpc::WriteState>,
        pass_on::<rpc::AskReply>,
        pass_on::<Task>,
        pass_on::<Bundle>,
    ];
    readers.map(|read| read(bytes)).into_iter().flatten().next()
}

/// Subjects, trace headers, join tokens and Terraform states.
fn words(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    let token = subjects::token(text);
    assert!(!token.contains(['.', '*', '>', ' ']) && subjects::text(&token).as_deref() == Some(text));
    let caller = Caller::of_call(text).map(|(caller, _)| assert!(!caller.owns_reply(subjects::INSTALLATION)));
    let trace =
        Trace::parse(text).map(|trace| assert_eq!((trace.child().id(), trace.span_id().len()), (trace.id(), 16)));
    let join = JoinToken::parse(text).map(|it| assert_eq!(JoinToken::parse(&it.to_text().unwrap().0), Some(it)));
    caller.or(trace).or(join).or(StateSummary::read(bytes).ok().map(drop))
}

/// The input is `BEFORE~SECRET~AFTER`. The secret holds a mark, which must not be seen in any of its forms.
fn masking(bytes: &[u8]) -> Option<()> {
    const MARK: &str = "Zq7Xw9";
    let parts: Vec<_> = str::from_utf8(bytes).ok()?.splitn(3, '~').collect();
    let [before, secret, after] = parts[..] else { return None };
    (!parts.iter().any(|part| part.contains(['Z', 'q']))).then_some(())?;
    let (head, tail) = secret.split_at(secret.floor_char_boundary(secret.len() / 2));
    let secret = format!("{head}{MARK}{tail}");
    let scrubber = Scrubber::default().and(&[Hidden(secret.clone())]);
    for form in mask::forms(&secret).into_iter().filter(|form| form.contains(MARK)) {
        let shown = scrubber.scrub(&format!("{before}{form}{after}"));
        assert!(!shown.contains(MARK), "{shown}");
    }
    Some(())
}
