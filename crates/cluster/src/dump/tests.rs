use decant_model::objects::{Kind, Pod};
use decant_model::state::Scope;

use super::contents::Dump;
use super::fault::DumpError;
use super::text;

const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop", "labels": {"on": "é", "sha": "12e34567"}}}"#;
const ITEM: &str = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: web\n  namespace: shop\n  labels:\n    on: é\n    sha: \"12e34567\"\n";

const SLICE: &str =
    "addressType: IPv4\napiVersion: discovery.k8s.io/v1\nkind: EndpointSlice\nmetadata:\n  name: web\n";

fn load(bytes: impl Into<Vec<u8>>) -> Result<Dump, String> {
    let mut dump = Dump::default();
    let read = text::decode(&bytes.into()).and_then(|text| super::files::add_text(&mut dump, &text));
    read.map(|_| dump).map_err(|fault| DumpError { file: "dump".to_owned(), fault }.to_string())
}

fn pods(bytes: impl Into<Vec<u8>>) -> Vec<Pod> {
    load(bytes).unwrap().cluster.all().cloned().collect()
}

#[test]
fn every_form_of_one_object_reads_the_same() {
    let untyped = POD.replace(r#""apiVersion": "v1", "kind": "Pod", "#, "");
    let indented = ITEM.trim_end().replace('\n', "\n  ");
    let other = r#"{"apiVersion": "example.com/v1", "kind": "Pod", "spec": 7, "items": 1}"#;
    let log = "==== START logs for container main of pod shop/web ====\n{\"unclosed\n==== END logs for container main of pod shop/web ====";
    let forms = [
        ITEM.to_owned(),
        ITEM.replace("\"12e34567\"", "12e34567"),
        format!("# saved by hand\n---\n{ITEM}---\n---\napiVersion: v1\nkind: Secret\n"),
        format!("apiVersion: v1\nitems:\n- {indented}\nkind: List\n"),
        format!("apiVersion: v1\nitems: []\nkind: List\napiVersion: v1\nitems:\n- {indented}\nkind: List\n"),
        format!("{ITEM}apiVersion: v1\nkind: Secret\n---\nkind: Secret\napiVersion: v1\n"),
        format!("{SLICE}{SLICE}{ITEM}{SLICE}"),
        format!("{ITEM}shared: &shared x\nused: [{}]\n", "*shared, ".repeat(150)),
        format!(r#"{{"apiVersion": "v1", "items": [{POD}, {other}], "kind": "List"}}"#),
        format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{untyped}]}}"#),
        format!("{other}{POD}\n{log}\n{POD}"),
        format!("[{POD}]"),
        format!("{{\"apiVersion\": \"v1\", \"kind\": \"Secret\"}}\n---\n{POD}\n---\n"),
        r#"{apiVersion: "v1", kind: "Pod", metadata: {name: "web", namespace: "shop", labels: {on: "é", sha: "12e34567",},},}"#
            .to_owned(),
        format!("{ITEM}ports:\n  9000: a\n  1.5: b\n  true: c\n  null: d\n"),
        ITEM.replace("  name: web\n", "  name: earlier\n  name: web\n"),
        format!("apiVersion: v1\nkind: Pod\n{}", ITEM.replace("apiVersion: v1\n", "")),
        format!("kind: Secret\napiVersion: v1\n{}", ITEM.replace("apiVersion: v1\nkind: Pod", "kind: Pod\napiVersion: v1")),
        ITEM.replace("name: web", "name: \"web\"# its name").replace("567\"", "567\"# é"),
        format!("shared: &shared {{namespace: shop}}\n{}", ITEM.replace("  namespace: shop", "  <<: *shared")),
    ];
    let expected = pods(POD);
    assert_eq!(expected[0].meta.labels.get("on").unwrap(), "é");
    for form in forms {
        let windows = format!("\u{feff}{}", form.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for saved in [
            form.clone().into_bytes(),
            windows.clone().into_bytes(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ] {
            assert_eq!(pods(saved), expected, "{form}");
        }
    }
}

#[test]
fn words_and_numbers_mean_what_they_do_to_kubectl() {
    for (written, meant) in [
        ("hostNetwork: yes", r#""hostNetwork": true"#),
        ("hostNetwork: Off", r#""hostNetwork": false"#),
        ("priority: 1.00068e+09", r#""priority": 1000680000"#),
        ("priority: 010", r#""priority": 8"#),
        ("nodeSelector: {ssd: yes, 9000: \"no\"}", r#""nodeSelector": {"ssd": "yes", "9000": "no"}"#),
    ] {
        let with_spec = format!(r#"{}, "spec": {{"containers": [{{}}], {meant}}}}}"#, &POD[..POD.len() - 1]);
        assert_eq!(
            pods(format!("{ITEM}spec:\n  containers: [{{}}]\n  {written}\n")),
            pods(with_spec),
            "{written}"
        );
    }
}

#[test]
fn an_empty_typed_list_shows_that_its_kind_was_read_and_an_empty_list_does_not() {
    let knows = |kind: &str| {
        let dump =
            load(format!(r#"{{"apiVersion": "policy/v1", "kind": "{kind}", "items": null}}"#)).unwrap();
        dump.cluster.coverage.has(Kind::Budget, &Scope::All)
    };
    assert_eq!((knows("PodDisruptionBudgetList"), knows("List")), (true, false));
}

#[test]
fn a_fault_is_reported_with_its_position() {
    let levels = "abcdefghi".as_bytes().windows(2).map(|pair| (char::from(pair[0]), char::from(pair[1])));
    let bomb: String = levels
        .map(|(last, next)| format!("{next}: &{next} [{}]\n", format!("*{last},").repeat(10)))
        .collect();
    for (text, expected) in [
        (format!("{POD}\n{}", &POD[..30]), "dump:2:30: the file ends in the middle of a document"),
        (
            format!("[\n  {}]", POD.replace("\"web\"", "\n5")),
            "dump:3:1: in this Pod: invalid type: integer `5`",
        ),
        ("\n{\"name\": 1}".to_owned(), "dump:2:1: this is not a Kubernetes object"),
        ("apiVersion: v1\nitems:\n- kind: Pod\n".to_owned(), "dump:4:1: the list ends without its kind"),
        (
            format!("---\n{ITEM}spec:\n  priority: high\n"),
            "dump:2:1: in this Pod: invalid type: string \"high\"",
        ),
        (format!("{ITEM}{ITEM}spec:\n  priority: high\n"), "dump:9:1: in this Pod: invalid type"),
        (format!("{ITEM}a: &a x\nb: [{}]\n", "*a, ".repeat(6000)).repeat(2), "aliases expand"),
        ("a: [1\nb: 2".to_owned(), "dump:2:"),
        ("[".repeat(200) + &"]".repeat(200), "dump:1:129: nests deeper than the limit of 128 levels"),
        (format!("a: {}{}", "[".repeat(200), "]".repeat(200)), "the limit of 128 levels"),
        (format!("a: &a [x]\n{bomb}"), "aliases expand"),
        ("NAME   READY\nweb    1/1\n".to_owned(), "a Kubernetes object"),
        (r#"{"apiVersion": "decant.dev/v2", "kind": "Snapshot"}"#.to_owned(), "needs a newer Decant"),
    ] {
        // As much stack as the main thread has, on which files are read.
        let reader = std::thread::Builder::new().stack_size(8 << 20).spawn(|| load(text).err().unwrap());
        let error = reader.unwrap().join().unwrap();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }
}

#[test]
fn a_json_document_cut_anywhere_is_an_error() {
    let list = format!(r#"{{"apiVersion": "v1", "items": [{POD}], "kind": "List"}}"#);
    assert!((1..list.len()).all(|length| load(&list.as_bytes()[..length]).is_err()));
}

#[test]
fn bytes_that_are_not_text_are_an_error_except_in_a_containers_log() {
    let error = load([b"a: 1\nb: \xff".as_slice(), b"\n"].concat()).err().unwrap();
    assert_eq!(error, "dump:2:4: is not UTF-8 text, or UTF-16 with a byte order mark");
    let log = b"\n==== START logs for container a ====\n\xff\n==== END logs for container a ====\n";
    assert_eq!(pods([POD.as_bytes(), log].concat()), pods(POD));
}
