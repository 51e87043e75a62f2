//! A remedy: one step, and what to know before taking it.

use decant_model::labels::Selector;
use std::fmt;

use decant_model::objects::ObjectRef;
use decant_model::state::ClusterState;
use decant_model::text::{join, printable, shell_word};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::manager::{self, Manager};
use super::reader::{Reader, Terminal};
use super::setting::Setting;

/// It is written as a line for a shell: the command, and the notes as a comment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Remedy {
    /// Boxed, since findings are passed around by value.
    step: Option<Box<Step>>,
    notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    /// With kubectl's arguments.
    Kubectl(String),
    /// The same, for a command about this object that no manager minds.
    On(ObjectRef, String),
    /// The same, for a change to an object that something else may manage.
    Change(ObjectRef, String),
    /// With Decant's arguments.
    Decant(String),
    /// The drain of this node, as it was run.
    DrainAgain(String),
    Set(Vec<Setting>),
    /// As it has been spelled for its reader.
    Line(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Note {
    Text(String),
    /// Words that end in the name of a setting.
    Naming(&'static str, Setting),
}

impl Remedy {
    /// For what no command can do.
    pub fn advice(note: impl Into<String>) -> Self {
        Self::default().note(note)
    }

    pub fn kubectl(verb: &str, object: &ObjectRef) -> Self {
        Self::of(Step::On(object.clone(), on(object, verb)))
    }

    pub fn describe(object: &ObjectRef) -> Self {
        Self::kubectl("describe", object)
    }

    pub fn edit(object: &ObjectRef) -> Self {
        Self::change(object, on(object, "edit"))
    }

    /// An edit that replaces the workload's pods.
    pub fn edit_template(workload: &ObjectRef, what: &str) -> Self {
        Self::edit(workload).note(what).note("a change to the template restarts its pods")
    }

    pub fn delete(object: &ObjectRef) -> Self {
        Self::change(object, on(object, "delete"))
    }

    pub fn patch(object: &ObjectRef, patch: &Value) -> Self {
        Self::change(object, merge_patch(object, patch))
    }

    pub fn annotate(object: &ObjectRef, key: &str, value: impl fmt::Display) -> Self {
        Self::assign("annotate", object, key, value)
    }

    pub fn label(object: &ObjectRef, key: &str, value: impl fmt::Display) -> Self {
        Self::assign("label", object, key, value)
    }

    pub fn unannotate(object: &ObjectRef, key: &str) -> Self {
        Self::change(object, format!("{} {key}-", on(object, "annotate")))
    }

    /// `rest` follows the object, and is quoted for a shell already. No manager minds the change.
    pub fn kubectl_with(verb: &str, object: &ObjectRef, rest: &str) -> Self {
        Self::of(Step::On(object.clone(), format!("{} {rest}", on(object, verb))))
    }

    /// `kubectl taint` takes no `node/NAME`.
    pub fn taint(node: &ObjectRef, taint: &str) -> Self {
        Self::of(Step::On(
            node.clone(),
            format!("taint node {} {}", shell_word(&node.name), shell_word(taint)),
        ))
    }

    /// A budget of the workload's name, which lets one of its pods go at a time.
    pub fn create_budget(workload: &ObjectRef, selector: &Selector) -> Self {
        Self::of(Step::Kubectl(format!(
            "-n {} create pdb {} --selector {} --max-unavailable 1",
            shell_word(&workload.namespace),
            shell_word(&workload.name),
            shell_word(&selector.to_string()),
        )))
    }

    /// `arguments` are quoted for a shell already.
    pub fn decant(arguments: impl Into<String>) -> Self {
        Self::of(Step::Decant(arguments.into()))
    }

    pub fn rebalance(workload: &ObjectRef) -> Self {
        Self::decant(format!(
            "rebalance -n {} {}",
            shell_word(&workload.namespace),
            shell_word(&workload.name)
        ))
    }

    /// One that has been spelled for its reader already, as in a NodeDrain's status.
    pub fn from_line(line: &str) -> Self {
        Self::of(Step::Line(line.to_owned()))
    }

    pub fn drain_again(node: &str) -> Self {
        Self::of(Step::DrainAgain(shell_word(node).into_owned()))
    }

    pub fn set(settings: impl Into<Vec<Setting>>) -> Self {
        Self::of(Step::Set(settings.into()))
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(Note::Text(note.into()));
        self
    }

    /// Adds a note that ends in the setting's name, such as "or set --force".
    pub fn naming(mut self, words: &'static str, setting: Setting) -> Self {
        self.notes.push(Note::Naming(words, setting));
        self
    }

    /// The object that its command is about.
    pub fn object(&self) -> Option<&ObjectRef> {
        match self.step.as_deref()? {
            Step::On(object, _) | Step::Change(object, _) => Some(object),
            _ => None,
        }
    }

    /// Whether this setting is all that it takes.
    pub fn is_to_set(&self, setting: Setting) -> bool {
        matches!(self.step.as_deref(), Some(Step::Set(settings)) if *settings == [setting])
    }

    pub fn names_a_downtime(&self) -> bool {
        let is_downtime = |setting: &Setting| matches!(setting, Setting::Downtime(_));
        let is_set =
            matches!(self.step.as_deref(), Some(Step::Set(settings)) if settings.iter().any(is_downtime));
        is_set
            || self.notes.iter().any(|note| matches!(note, Note::Naming(_, setting) if is_downtime(setting)))
    }

    fn of(step: Step) -> Self {
        Self { step: Some(Box::new(step)), notes: Vec::new() }
    }

    fn change(object: &ObjectRef, arguments: String) -> Self {
        Self::of(Step::Change(object.clone(), arguments))
    }

    fn assign(verb: &str, object: &ObjectRef, key: &str, value: impl fmt::Display) -> Self {
        let assignment = format!("{key}={value}");
        Self::change(object, format!("{} --overwrite {}", on(object, verb), shell_word(&assignment)))
    }

    /// Spelled for this reader, and sent to where the change belongs. Doing it twice changes nothing.
    pub fn addressed(&self, reader: &Reader, cluster: &ClusterState) -> Self {
        let Some(Step::Change(object, arguments)) = self.step.as_deref() else {
            return self.spelled_for(reader);
        };
        let redirected = match cluster.named(object).and_then(manager::of) {
            None => self.clone(),
            Some(Manager::Tool { name, source }) => {
                self.clone().note(format!("{name} manages it, so a lasting change belongs in {source}"))
            }
            Some(Manager::Operator(owner)) => {
                Self { step: Self::kubectl("edit", &owner).step, ..self.clone() }.note(format!(
                    "{owner} manages {object}, so ask it for what `kubectl {arguments}` would do"
                ))
            }
        };
        redirected.spelled_for(reader)
    }

    /// A command to paste or flags to add, and the notes on one line. Either may be empty.
    pub fn parts(&self) -> (String, String) {
        let (command, notes) = self.spell(&Reader::Terminal(Terminal::default()));
        (printable(&command.unwrap_or_default()), printable(&notes.join("; ")))
    }

    fn spelled_for(&self, reader: &Reader) -> Self {
        let (command, notes) = self.spell(reader);
        Self {
            step: command.map(Step::Line).map(Box::new),
            notes: notes.into_iter().map(Note::Text).collect(),
        }
    }

    fn spell(&self, reader: &Reader) -> (Option<String>, Vec<String>) {
        let (command, instruction) = match self.step.as_deref() {
            None => (None, None),
            Some(Step::Line(line)) => (Some(line.clone()), None),
            Some(Step::Kubectl(arguments) | Step::On(_, arguments) | Step::Change(_, arguments)) => {
                (Some(reader.kubectl(arguments)), None)
            }
            Some(Step::Decant(arguments)) => (Some(reader.decant(arguments)), None),
            Some(Step::DrainAgain(_))
                if matches!(reader, Reader::Terminal(Terminal { is_roll: true, .. })) =>
            {
                (None, Some("run the same roll again".to_owned()))
            }
            Some(Step::DrainAgain(node)) => {
                (reader.same_drain().or_else(|| Some(reader.decant(&format!("drain {node}")))), None)
            }
            Some(Step::Set(settings)) => how_to_set(settings, reader),
        };
        let notes = self.notes.iter().map(|note| match note {
            Note::Text(text) => text.clone(),
            Note::Naming(words, setting) => format!("{words} {}", reader.name(*setting)),
        });
        (command, instruction.into_iter().chain(notes).collect())
    }
}

/// The command, and what has to be said beside it or in its place.
fn how_to_set(settings: &[Setting], reader: &Reader) -> (Option<String>, Option<String>) {
    let names = |reader: &Reader, separator| join(settings.iter().map(|it| reader.name(*it)), separator);
    match reader {
        Reader::Terminal(_) => (Some(names(reader, " ")), Some("add this to your command".to_owned())),
        Reader::Operator => (None, Some(format!("set {}", names(reader, " and ")))),
        Reader::Resource(object) => {
            let fields = settings.iter().map(|setting| setting.field());
            let spec: Value = fields.collect();
            let is_capped = settings.iter().any(|setting| matches!(setting, Setting::MaxExtraPods(_)));
            let cap = is_capped.then(|| "it cannot exceed the chart value policy.maxExtraPods".to_owned());
            (Some(reader.kubectl(&merge_patch(object, &json!({"spec": spec})))), cap)
        }
    }
}

/// kubectl's arguments for this object, safe to paste whatever the object is called.
fn on(object: &ObjectRef, verb: &str) -> String {
    let target = format!("{}/{}", object.short_kind(), object.name);
    match object.namespace.as_str() {
        "" => format!("{verb} {}", shell_word(&target)),
        namespace => format!("-n {} {verb} {}", shell_word(namespace), shell_word(&target)),
    }
}

fn merge_patch(object: &ObjectRef, patch: &Value) -> String {
    format!("{} --type=merge -p {}", on(object, "patch"), shell_word(&patch.to_string()))
}

impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (command, notes) if notes.is_empty() => f.write_str(&command),
            (command, notes) if command.is_empty() => write!(f, "# {notes}"),
            (command, notes) => write!(f, "{command}  # {notes}"),
        }
    }
}

impl Serialize for Remedy {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
