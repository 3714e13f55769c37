//! Flume's `${...}`. What reads the environment stays a reference, and the rest is filled in.

use super::Place;
use super::agent::Agent;

const DEPTH_MAX: usize = 8;
const LOOK_UPS_MAX: usize = 256;
const VALUE_BYTES_MAX: usize = 1 << 20;

/// Spells text so that a TOML value takes none of it for a reference.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Returns the value as a TOML value spells it. In `code`, a `${name}` has a meaning of its own.
pub(super) fn substitute(agent: &Agent, place: &Place, value: &str, is_code: bool) -> String {
    let mut run = Substitution { agent, place, is_code, look_ups: 0, text: String::new() };
    if let Err(problem) = run.append(value, 0) {
        agent.error(place, problem);
    }
    run.text
}

struct Substitution<'a> {
    agent: &'a Agent,
    place: &'a Place,
    is_code: bool,
    look_ups: usize,
    text: String,
}

impl Substitution<'_> {
    fn append(&mut self, mut rest: &str, depth: usize) -> Result<(), String> {
        while let Some((before, after)) = rest.split_once("${") {
            self.look_ups += 1;
            if depth > DEPTH_MAX
                || self.look_ups > LOOK_UPS_MAX
                || self.text.len() > VALUE_BYTES_MAX
            {
                return Err("its `${...}` refer to each other without end, or too often".into());
            }
            self.text += before;
            rest = after;
            match after.split_once('}') {
                _ if before.ends_with('$') => self.text += "${",
                None => self.text += "$${",
                Some((reference, after)) => {
                    self.append_reference(reference, depth)?;
                    rest = after;
                }
            }
        }
        self.text += rest;
        Ok(())
    }

    fn append_reference(&mut self, reference: &str, depth: usize) -> Result<(), String> {
        let Self { agent, place, .. } = *self;
        let (name, default) =
            reference.split_once(":-").map_or((reference, None), |(a, b)| (a, Some(b)));
        let bare_reads_environment = agent
            .launch
            .property("propertiesImplementation")
            .is_some_and(|class| class.ends_with("EnvVarResolverProperties"));
        if let Some(variable) = name.strip_prefix("env:") {
            return self.append_variable(variable, default);
        }
        if let Some(property) = name.strip_prefix("sys:") {
            let unset = || format!("the system property is not set; pass -D{property}=VALUE");
            self.text += &literal(agent.launch.property(property).or(default).ok_or_else(unset)?);
            return Ok(());
        }
        if name.starts_with("date:") || name.starts_with("java:") {
            return Err("`${date:...}` and `${java:...}` are not supported; write the value, or use `${env:NAME}`".into());
        }
        if let Some((filter, key)) = name.strip_suffix(']').and_then(|name| name.split_once('['))
            && let Some(kind) = agent.entry(&format!("{}.configfilters.{filter}.type", agent.name))
        {
            // Any other type is refused where the filters are listed.
            let kind = kind.value.to_lowercase();
            let reads_environment = kind == "env" || kind.contains("environmentvariable");
            let variable = key.trim_matches(['\'', '"']);
            return if reads_environment { self.append_variable(variable, None) } else { Ok(()) };
        }
        match (agent.entry(name), default) {
            (Some(entry), _) => return self.append(agent.plain_value(entry), depth + 1),
            _ if bare_reads_environment && !self.is_code => {
                return self.append_variable(name, default);
            }
            _ if bare_reads_environment && std::env::var_os(name).is_some() => {
                return self.append_variable(name, default);
            }
            (None, Some(default)) => self.text += &literal(default),
            (None, None) => {
                self.text += &literal(&format!("${{{reference}}}"));
                if !self.is_code {
                    agent.warn(place, "a `${NAME}` names no key, so it stays as it is; to read the environment, write `${env:NAME}` or pass Flume's -DpropertiesImplementation flag");
                }
            }
        }
        Ok(())
    }

    fn append_variable(&mut self, name: &str, default: Option<&str>) -> Result<(), String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        {
            return Err("a `${...}` names no environment variable; write `${env:NAME}`".into());
        }
        if default.is_none() && std::env::var(name).is_err() {
            self.agent.note_unset(self.place, name);
        }
        let default = default.map(|default| format!(":-{default}")).unwrap_or_default();
        self.text += &format!("${{{name}{default}}}");
        Ok(())
    }
}
