//! Reads a profile from the `credentials` and `config` files that AWS's tools share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{env, fs, io};

use crate::Secret;

/// The value of an environment variable. An empty one counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Profile {
    pub name: String,
    values: BTreeMap<String, Secret>,
}

impl Profile {
    /// A profile that was asked for must exist, or we would go on to act as someone else.
    pub(super) fn read(setting: Option<&str>) -> io::Result<Self> {
        let wanted = setting.map(String::from).or_else(|| variable("AWS_PROFILE"));
        let name = wanted.clone().unwrap_or_else(|| "default".into());
        let (mut values, mut searched) = (BTreeMap::new(), Vec::new());
        for (variable_name, file) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let usual = || Some(env::home_dir()?.join(".aws").join(file));
            let Some(path) = variable(variable_name).map(PathBuf::from).or_else(usual) else {
                continue;
            };
            searched.push(match fs::read_to_string(&path) {
                Ok(text) => {
                    values.extend(section(&text, &name));
                    path.display().to_string()
                }
                Err(error) => format!("{} ({})", path.display(), error.kind()),
            });
        }
        if wanted.is_some() && values.is_empty() {
            return Err(io::Error::other(format!(
                "there is no profile `{name}` in {}; add it, or correct `profile` or AWS_PROFILE",
                searched.join(" or ")
            )));
        }
        Ok(Self { name, values })
    }

    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(Secret::expose)
    }
}

fn section(text: &str, name: &str) -> Vec<(String, Secret)> {
    let (mut values, mut is_inside) = (Vec::new(), false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        if let Some((title, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            is_inside = title.strip_prefix("profile ").unwrap_or(title).trim() == name;
        } else if is_inside && let Some((key, value)) = line.split_once('=') {
            values.push((key.trim().to_lowercase(), value.trim().into()));
        }
    }
    values
}
