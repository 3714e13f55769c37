//! Flume's `${...}`. References to the environment are kept, and all others are substituted.

use super::Location;
use super::agent::Agent;

const DEPTH_MAX: usize = 8;
const LOOK_UPS_MAX: usize = 256;
const VALUE_BYTES_MAX: usize = 1 << 20;

/// Escapes `${`, so that the configuration does not take it for an environment variable.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

/// Returns the value as logweir's TOML spells it. `is_code` is for commands and patterns, in which
/// an unknown `${name}` is their own syntax and needs no warning.
pub(super) fn substitute(agent: &Agent, location: &Location, value: &str, is_code: bool) -> String {
    let mut run = Substitution { agent, location, is_code, look_ups: 0, text: String::new() };
    if let Err(problem) = run.append(value, 0) {
        agent.error(location, problem);
    }
    run.text
}

struct Substitution<'a> {
    agent: &'a Agent,
    location: &'a Location,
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
            if before.ends_with('$') {
                self.text += "${";
            } else if let Some((reference, after)) = after.split_once('}') {
                self.append_reference(reference, depth)?;
                rest = after;
            } else {
                self.text += "$${";
            }
        }
        self.text += rest;
        Ok(())
    }

    fn append_reference(&mut self, reference: &str, depth: usize) -> Result<(), String> {
        let Self { agent, location, .. } = *self;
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
        if let Some(entry) = agent.entry(name) {
            return self.append(agent.plain_value(entry), depth + 1);
        }
        if bare_reads_environment && (!self.is_code || std::env::var_os(name).is_some()) {
            return self.append_variable(name, default);
        }
        self.text += &literal(default.unwrap_or(&format!("${{{reference}}}")));
        if default.is_none() && !self.is_code {
            agent.warn(location, "a `${NAME}` names no key, so it stays as it is; to read the environment, write `${env:NAME}` or pass Flume's -DpropertiesImplementation flag");
        }
        Ok(())
    }

    fn append_variable(&mut self, name: &str, default: Option<&str>) -> Result<(), String> {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
        {
            return Err("a `${...}` names no environment variable; write `${env:NAME}`".into());
        }
        if default.is_none() && std::env::var(name).is_err() {
            self.agent.note_unset(self.location, name);
        }
        let default = default.map(|default| format!(":-{default}")).unwrap_or_default();
        self.text += &format!("${{{name}{default}}}");
        Ok(())
    }
}
