//! Chooses the trace directory, and creates it with its spool.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use indicatif::HumanBytes;

use crate::message::{self, advice, quoted};
use crate::spool::Sink;
use crate::trace::directory;
use crate::{machine, spool};

#[derive(Clone, Debug, serde::Serialize)]
pub struct OutputDir {
    pub directory: PathBuf,
    pub force: bool,
    /// Where the spool is kept while it grows, if not in the directory.
    #[serde(skip)]
    pub(super) scratch: Option<PathBuf>,
    /// A symbolic link to point at the newest trace.
    link: Option<PathBuf>,
    /// Whether Vesper chose the name. It then adds a number if two runs start in the same second.
    pub(super) is_default: bool,
}

impl OutputDir {
    /// The error is the text of a usage error.
    pub fn new(template: Option<&OsStr>, force: bool) -> Result<Self, String> {
        let is_default = template.is_none() && setting("OUTPUT_TRACE").is_none();
        let link =
            setting("OUTPUT_LINK").map(|link| expand(&link, lookup)).transpose()?.map(Into::into);
        let directory = expand(&Self::template(template), lookup)?.into();
        Ok(Self { directory, force, scratch: None, link, is_default })
    }

    /// The directory's name before its fields are expanded: `given`, or else the default.
    pub fn template(given: Option<&OsStr>) -> OsString {
        let preset = given.map(Into::into).or_else(|| setting("OUTPUT_TRACE"));
        preset.unwrap_or("vesper_trace_{DATE}".into())
    }

    /// For one part of a job.
    pub fn for_job_part(directory: PathBuf, scratch: Option<PathBuf>) -> Self {
        Self { directory, force: false, scratch, link: None, is_default: false }
    }

    /// For a recording that leaves no trace. The directory is new and empty.
    pub fn temporary(directory: PathBuf) -> Self {
        Self { is_default: true, ..Self::for_job_part(directory, None) }
    }

    /// Fails before the command starts if [`Self::claim`] would find a trace in the directory.
    pub(super) fn check(&self) -> Result<()> {
        if self.force || self.is_default || !directory::holds_trace(&self.directory) {
            return Ok(());
        }
        Err(self.taken())
    }

    /// Says where the trace would go, or why it could not be written. It creates nothing.
    pub(super) fn dry_run(&self) -> Result<String> {
        self.check()?;
        let path = std::path::absolute(&self.directory)?;
        let place = path.ancestors().find(|path| path.exists()).unwrap_or(&path);
        let file = tempfile::tempfile_in(place).map_err(|e| cannot_create(&self.directory, &e))?;
        let free =
            super::disk_space::free(&file).map(|free| format!(", with {} free", HumanBytes(free)));
        Ok(format!("goes to {}{}", quoted(&self.directory), free.unwrap_or_default()))
    }

    /// Creates the directory and the spool in it.
    pub(super) fn claim(&self, sink: &mut Sink) -> Result<(PathBuf, File)> {
        if self.force && !self.is_default {
            directory::clear(&self.directory)?;
        }
        let mut path = self.directory.clone();
        if let Some(scratch) = &self.scratch {
            match super::local_spool::create(scratch, &path) {
                Ok(spool) => return directory::lock_spool(&spool, &path).map(|()| (path, spool)),
                Err(error) => {
                    let (scratch, path) = (quoted(scratch), quoted(&path));
                    sink.notice(format_args!(
                        "cannot write to the scratch directory {scratch}, so {path} is used: {error}"
                    ));
                }
            }
        }
        for number in 2.. {
            match create_spool(&path) {
                Ok(Some(spool)) => {
                    return directory::lock_spool(&spool, &path).map(|()| (path, spool));
                }
                Ok(None) if self.is_default => {
                    path = format!("{}_{number}", self.directory.display()).into()
                }
                Ok(None) => break,
                Err(error) => return Err(cannot_create(&path, &error)),
            }
        }
        Err(self.taken())
    }

    /// Creates the link of `VESPER_OUTPUT_LINK`, if that is set. A failure is only a notice.
    pub fn link_to(&self, trace: &Path) {
        let Some(link) = &self.link else { return };
        let replace = || {
            if link.is_symlink() {
                fs::remove_file(link)?;
            }
            std::os::unix::fs::symlink(std::path::absolute(trace)?, link)
        };
        if let Err(error) = replace() {
            message::notice(&format!("cannot make {} a link to the trace: {error}", quoted(link)));
        }
    }

    fn taken(&self) -> anyhow::Error {
        advice(
            format!("{} already holds a trace", quoted(&self.directory)),
            "name another directory with -o, or add --force to replace the trace",
        )
    }
}

fn cannot_create(path: &Path, error: &std::io::Error) -> anyhow::Error {
    advice(
        format!("cannot create a trace in {}: {error}", quoted(path)),
        "name a directory that you may write to, with -o",
    )
}

/// The environment variable `VESPER_name`, or else `LO2S_name`.
fn setting(name: &str) -> Option<OsString> {
    let value =
        |prefix| std::env::var_os(format!("{prefix}_{name}")).filter(|value| !value.is_empty());
    value("VESPER").or_else(|| value("LO2S"))
}

/// Returns `None` if the directory already holds a trace.
pub(super) fn create_spool(path: &Path) -> std::io::Result<Option<File>> {
    fs::create_dir_all(path)?;
    if directory::holds_trace(path) {
        return Ok(None);
    }
    match File::create_new(path.join(spool::FILE_NAME)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
        created => created.map(Some),
    }
}

fn lookup(field: &str) -> Result<OsString, String> {
    match (field, field.strip_prefix("ENV=")) {
        ("DATE", _) => Ok(jiff::Zoned::now().strftime("%Y-%m-%dT%H-%M-%S").to_string().into()),
        ("HOSTNAME", _) => Ok(machine::host_name().into()),
        (_, Some(name)) => std::env::var_os(name)
            .ok_or(format!("the output path names the variable {name}, which is not set")),
        _ => Err(format!(
            "the output path has the unknown field {{{field}}}; use {{DATE}}, {{HOSTNAME}} or {{ENV=VAR}}"
        )),
    }
}

fn expand(
    template: &OsStr,
    lookup: impl Fn(&str) -> Result<OsString, String>,
) -> Result<OsString, String> {
    let mut parts = template.as_bytes().split(|&byte| byte == b'{');
    let mut path = OsString::from(OsStr::from_bytes(parts.next().unwrap_or_default()));
    for part in parts {
        let end = part
            .iter()
            .position(|&byte| byte == b'}')
            .ok_or("the output path has a `{` without its `}`")?;
        path.push(lookup(&String::from_utf8_lossy(&part[..end]))?);
        path.push(OsStr::from_bytes(&part[end + 1..]));
    }
    if path.is_empty() { Err("the output path is empty".into()) } else { Ok(path) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn values_are_not_expanded_again() {
        let braced = |field: &str| Ok(format!("{{{field}}}").into());
        assert_eq!(expand("a{X}b{Y}".as_ref(), braced).unwrap(), "a{X}b{Y}");
        for text in mutations(b"a/{DATE}_{ENV=X}.b").filter(|text| text.is_ascii()) {
            let template = OsStr::from_bytes(&text);
            assert!(expand(template, braced).ok().is_none_or(|path| path == template));
        }
    }
}
