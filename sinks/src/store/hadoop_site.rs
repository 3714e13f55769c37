//! Reads Hadoop's site files the way that Hadoop's own `Configuration` does.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bumpalo::Bump;
use roxmltree::{Document, Node, ParsingOptions};

const FILES: [&str; 2] = ["core-site.xml", "hdfs-site.xml"];
/// Hadoop has the same limit. It stops the expansion of a variable that refers to itself.
const SUBSTITUTIONS_MAX: usize = 20;
const INCLUDE_DEPTH_MAX: usize = 16;

/// The properties in a folder's `core-site.xml` and `hdfs-site.xml`, and in the files that they
/// include. It has no `Debug`, since values may be secrets.
#[derive(Default)]
pub struct HadoopSite {
    values: BTreeMap<String, String>,
    /// The properties marked final, which a later definition does not replace.
    finals: BTreeSet<String>,
}

impl HadoopSite {
    /// The folder of the site files by the environment: `HADOOP_CONF_DIR`, or else
    /// `HADOOP_HOME/etc/hadoop`. An empty variable counts as unset.
    pub fn default_dir() -> Option<PathBuf> {
        let dir = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        dir("HADOOP_CONF_DIR").or_else(|| Some(dir("HADOOP_HOME")?.join("etc/hadoop")))
    }

    /// Reads whichever of the two files exist in `dir`.
    pub fn read(dir: &Path) -> io::Result<Self> {
        let mut site = Self::default();
        for file in FILES.map(|name| dir.join(name)).iter().filter(|file| file.exists()) {
            site.add_file(file, 0)?;
        }
        Ok(site)
    }

    /// Sets a property, even one that is marked final.
    pub fn set(&mut self, name: &str, value: &str) {
        self.values.insert(current_name(name).into(), value.into());
    }

    /// Every property, with its `${NAME}` variables replaced and no white space around its value.
    /// `environment` is given what follows `env.` in a variable. A variable without a value stays.
    pub fn properties(
        &self,
        environment: impl Fn(&str) -> Option<String>,
    ) -> BTreeMap<String, String> {
        let look_up = |variable: &str| match variable.strip_prefix("env.") {
            Some(reference) => environment(reference),
            None => self.values.get(current_name(variable)).cloned(),
        };
        let expanded = |value: &str| substitute(value, look_up).trim().to_owned();
        self.values.iter().map(|(name, value)| (name.clone(), expanded(value))).collect()
    }

    fn add_file(&mut self, file: &Path, depth: usize) -> io::Result<()> {
        let invalid = |cause: &dyn std::fmt::Display| {
            let problem = format!("{} is no valid XML ({cause}); repair it", file.display());
            io::Error::new(ErrorKind::InvalidData, problem)
        };
        if depth > INCLUDE_DEPTH_MAX {
            return Err(invalid(&"it includes itself"));
        }
        let (xml, entities) = (read_text(file)?, Bump::new());
        let read_entity = |_: Option<&str>, name: &str| {
            let text = read_text(&file.with_file_name(name)).map_err(|error| error.to_string())?;
            Ok(Some(&*entities.alloc_str(&text)))
        };
        let options = ParsingOptions {
            allow_dtd: true,
            entity_resolver: Some(&read_entity),
            ..ParsingOptions::default()
        };
        let document =
            Document::parse_with_options(&xml, options).map_err(|error| invalid(&error))?;
        self.add_children(document.root(), file, depth)
    }

    fn add_children(&mut self, parent: Node<'_, '_>, file: &Path, depth: usize) -> io::Result<()> {
        for node in parent.children() {
            match node.tag_name().name() {
                "configuration" => self.add_children(node, file, depth)?,
                "property" => self.add_property(node),
                "include" => {
                    let href = node.attribute("href").unwrap_or_default();
                    let included = file.with_file_name(href.trim_start_matches("file:"));
                    match child(node, "fallback") {
                        Some(fallback) if !included.exists() => {
                            self.add_children(fallback, file, depth)?
                        }
                        _ => self.add_file(&included, depth + 1)?,
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn add_property(&mut self, property: Node<'_, '_>) {
        // A comment splits an element's text into several nodes.
        let text_of = |node: Node<'_, '_>| -> String {
            node.children().filter(Node::is_text).filter_map(|text| text.text()).collect()
        };
        let part =
            |tag| child(property, tag).map(text_of).or(property.attribute(tag).map(String::from));
        let Some(name) = part("name") else { return };
        let name = current_name(name.trim());
        if let Some(value) = part("value").filter(|value| !value.is_empty())
            && !self.finals.contains(name)
        {
            self.values.insert(name.into(), value);
        }
        if part("final").as_deref() == Some("true") {
            self.finals.insert(name.into());
        }
    }
}

fn child<'a, 'x>(parent: Node<'a, 'x>, tag: &str) -> Option<Node<'a, 'x>> {
    parent.children().find(|node| node.tag_name().name() == tag)
}

/// Hadoop still accepts the older name of this property.
fn current_name(name: &str) -> &str {
    if name == "fs.default.name" { "fs.defaultFS" } else { name }
}

fn read_text(file: &Path) -> io::Result<String> {
    let bytes = std::fs::read(file)
        .map_err(|error| io::Error::other(format!("{} cannot be read: {error}", file.display())))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Replaces the innermost variable first, so that one variable can be part of another's name.
fn substitute(value: &str, look_up: impl Fn(&str) -> Option<String>) -> String {
    let mut value = value.to_owned();
    for _ in 0..SUBSTITUTIONS_MAX {
        let first_variable = value.match_indices("${").find_map(|(start, _)| {
            let (name, _) = value[start + 2..].split_once('}')?;
            Some((start..start + name.len() + 3, look_up(name)?)).filter(|_| !name.contains('$'))
        });
        let Some((range, replacement)) = first_variable else { break };
        value.replace_range(range, &replacement);
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(files: &[(&str, &str)]) -> io::Result<BTreeMap<String, String>> {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(dir.path().join(name), text).unwrap();
        }
        Ok(HadoopSite::read(dir.path())?.properties(|name| (name == "E").then(|| "v".into())))
    }

    fn site(body: &str) -> String {
        format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>")
    }

    #[test]
    fn every_spelling_of_a_property_gives_the_same_value() {
        let plain = "<property><name>k</name><value>v</value></property>";
        let spellings = [
            site("<property>\r\n<name>\r\n k </name><value>\r\n\tv\r\n</value></property>"),
            site("<property><name>k</name><value> <!-- old --> <![CDATA[v]]></value></property>"),
            site("<property name='k' value='v'/><property><name>k</name><value/></property>"),
            site("<property name='k' value='v' final='true'/><property name='k' value='w'/>"),
            site("<property name='k' value='${env.E}'/>"),
            site("<property name='k' value='${a.${env.E}}'/><property name='a.v' value='v'/>"),
            site("<xi:include href='whole.xml'/>"),
            site(&format!("<xi:include href='no'><xi:fallback>{plain}</xi:fallback></xi:include>")),
            site(&site(plain)),
            format!("\u{feff}<?xml version='1.0'?>{}", site(plain)),
            format!("<!DOCTYPE configuration [<!ENTITY p SYSTEM 'part.xml'>]>{}", site("&p;")),
        ];
        for text in &spellings {
            let files =
                [("hdfs-site.xml", &**text), ("whole.xml", &site(plain)), ("part.xml", plain)];
            assert_eq!(read(&files).unwrap().get("k").map(String::as_str), Some("v"), "{text}");
        }
    }

    #[test]
    fn variables_without_a_value_stay_and_loops_end() {
        let text =
            site("<property name='k' value='${no}/${env.E}'/><property name='a' value='${a}'/>");
        let properties = read(&[("core-site.xml", &text)]).unwrap();
        assert_eq!((&*properties["k"], &*properties["a"]), ("${no}/v", "${a}"));
    }

    #[test]
    fn an_include_that_cannot_be_read_is_named() {
        for (href, said) in [("gone.xml", "gone.xml cannot be read"), ("core-site.xml", "itself")] {
            let text = site(&format!("<xi:include href='{href}'/>"));
            let error = read(&[("core-site.xml", &text)]).unwrap_err().to_string();
            assert!(error.contains(said), "{error}");
        }
    }
}
