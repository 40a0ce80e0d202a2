//! The SSH keys and tokens for private repositories and registries.
//!
//! Only the commands that fetch get them, and they are removed before plan begins. Git rewrites
//! each covered address to an alias that has only that address's credential. So no credential is in
//! a URL, a command line or a clone's config. If several cover an address, the longest match wins.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tempfile::TempDir;
use tfleet_files::Context;
use tfleet_process::Shell;
use tfleet_types::{Address, Problem, Result, Variable, VariableKind};

/// A shell that has the credentials. Dropping the guard deletes the credential files.
pub struct CredentialGuard {
    pub shell: Shell,
    _files: Option<TempDir>,
}

struct Credential<'a> {
    at: Address<'a>,
    variable: &'a Variable,
    alias: String,
}

/// The git, SSH and netrc configuration to give to the commands.
#[derive(Default)]
struct Settings {
    git: Vec<(String, String)>,
    ssh: String,
    netrc: String,
}

impl CredentialGuard {
    /// Uses the credentials among `variables`, and ignores other kinds of variable.
    pub fn new(variables: &[Variable], shell: &Shell) -> Result<Self> {
        let mut shell = shell.clone();
        for token in variables.iter().filter(|it| it.id.kind == VariableKind::RegistryToken) {
            let host = token.id.name.to_lowercase().replace('-', "__").replace('.', "_");
            shell.env.insert(format!("TF_TOKEN_{host}").into(), token.value.expose().into());
        }
        let for_git = variables.iter().filter(|it| it.id.kind.is_for_git()).enumerate();
        let credentials: Vec<_> = for_git
            .filter_map(|(number, variable)| {
                let alias = format!("tfleet-{number}");
                Some(Credential { at: Address::parse(&variable.id.name)?, variable, alias })
            })
            .collect();
        if credentials.is_empty() {
            return Ok(Self { shell, _files: None });
        }

        let files = TempDir::new_in(&shell.scratch).doing("write in", &shell.scratch)?;
        let mut settings = Settings::default();
        for credential in &credentials {
            match credential.variable.id.kind {
                VariableKind::SshKey => settings.add_key(credential, files.path())?,
                _ => settings.add_token(credential, files.path())?,
            }
        }
        // Add these rules last, since git uses the first of two rules for the same address.
        for credential in credentials.iter().filter(|it| !it.has_counterpart(&credentials)) {
            settings.add_other_protocol(credential);
        }
        settings.install(&mut shell, files.path())?;
        Ok(Self { shell, _files: Some(files) })
    }
}

impl Credential<'_> {
    fn is_key(&self) -> bool {
        self.variable.id.kind == VariableKind::SshKey
    }

    fn user(&self) -> &str {
        let usual = if self.is_key() { "git" } else { "x-access-token" };
        self.variable.user.as_deref().unwrap_or(usual)
    }

    /// Whether the same host and path also has a credential for the other protocol (SSH or HTTPS).
    fn has_counterpart(&self, all: &[Self]) -> bool {
        all.iter().any(|other| {
            other.is_key() != self.is_key()
                && other.at.host == self.at.host
                && other.at.path == self.at.path
        })
    }

    /// The URL to which git rewrites the addresses that this credential covers.
    fn url(&self) -> String {
        let Self { at, alias, .. } = self;
        match self.is_key() {
            true => format!("ssh://{alias}/{}", at.path),
            false => format!("https://{alias}@{}/{}", at.authority(), at.path),
        }
    }
}

fn write_private(path: &Path, content: &str) -> Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(content.as_bytes())).doing("write", path)
}

/// OpenSSH refuses a key that has carriage returns or lacks a final newline.
fn as_lines(text: &str) -> String {
    text.trim().lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

fn for_sh(path: &Path) -> Result<String> {
    let quoted = shlex::try_quote(&path.to_string_lossy()).map(|text| text.into_owned());
    quoted.map_err(|error| Problem::failed(error.to_string()))
}

fn for_ssh(path: &Path) -> String {
    let text = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
    format!("\"{}\"", text.replace('%', "%%"))
}

impl Settings {
    fn redirect(&mut self, from: String, to: String) {
        self.git.push((format!("url.{to}.insteadOf"), from));
    }

    fn add_key(&mut self, key: &Credential<'_>, dir: &Path) -> Result<()> {
        let (Credential { at, variable, alias }, user) = (key, key.user());
        let (identity, hosts) = (dir.join(alias), dir.join(format!("{alias}.hosts")));
        write_private(&identity, &as_lines(variable.value.expose()))?;
        write_private(&hosts, &as_lines(variable.known_hosts.as_deref().unwrap_or_default()))?;
        let Address { host, path, .. } = at;
        let (port, identity, hosts) = (at.port.unwrap_or(22), for_ssh(&identity), for_ssh(&hosts));
        let _ = write!(
            self.ssh,
            "Host {alias}\nHostName {host}\nPort {port}\nUser {user}\nIdentityFile {identity}\n\
             IdentitiesOnly yes\nUserKnownHostsFile {hosts}\nStrictHostKeyChecking yes\n\
             BatchMode yes\nConnectTimeout 30\n"
        );
        for start in
            [format!("{user}@{host}:{port}"), format!("{user}@{}", at.authority()), at.authority()]
        {
            self.redirect(format!("ssh://{start}/{path}"), key.url());
        }
        self.redirect(format!("{user}@{host}:{path}"), format!("{alias}:{path}"));
        Ok(())
    }

    fn add_token(&mut self, token: &Credential<'_>, dir: &Path) -> Result<()> {
        let Credential { at, variable, alias } = token;
        let (host, user, password) = (at.authority(), token.user(), variable.value.expose());
        let file = dir.join(alias);
        write_private(&file, &format!("username={user}\npassword={password}\n"))?;
        let helper = format!("!f() {{ [ \"$1\" != get ] || cat {}; }}; f", for_sh(&file)?);
        // The empty value clears the runner's own helpers, which would store the token.
        for helper in [String::new(), helper] {
            self.git.push((format!("credential.https://{alias}@{host}.helper"), helper));
        }
        // git-lfs offers a working token to the helpers for the real user name, so clear those too.
        let encoded = utf8_percent_encode(user, NON_ALPHANUMERIC);
        self.git.push((format!("credential.https://{encoded}@{host}.helper"), String::new()));
        self.redirect(format!("https://{host}/{}", at.path), token.url());
        // The engine downloads archives itself using netrc, which matches only whole hosts.
        if at.path.is_empty() {
            let _ = writeln!(self.netrc, "machine {host} login {user} password {password}");
        }
        Ok(())
    }

    /// Redirects the other protocol to this credential too. A module's author chose its protocol,
    /// and the user cannot edit the sources of nested modules.
    fn add_other_protocol(&mut self, credential: &Credential<'_>) {
        let Address { host, path, .. } = credential.at;
        let spellings = match credential.is_key() {
            true => vec![format!("https://{host}/{path}")],
            false => vec![format!("ssh://git@{host}/{path}"), format!("git@{host}:{path}")],
        };
        spellings.into_iter().for_each(|from| self.redirect(from, credential.url()));
    }

    fn install(self, shell: &mut Shell, dir: &Path) -> Result<()> {
        let text = |shell: &Shell, name| Some(shell.var(name)?.to_str()?.to_owned());
        if !self.ssh.is_empty() {
            let config = dir.join("ssh_config");
            let others = "Match all\nInclude ~/.ssh/config /etc/ssh/ssh_config\n";
            write_private(&config, &(self.ssh + others))?;
            let ssh = text(shell, "GIT_SSH_COMMAND").unwrap_or_else(|| "ssh".into());
            let command = format!("{ssh} -F {}", for_sh(&config)?);
            shell.env.insert("GIT_SSH_COMMAND".into(), command.into());
        }
        if !self.netrc.is_empty() {
            write_private(&dir.join("netrc"), &self.netrc)?;
            shell.env.insert("NETRC".into(), dir.join("netrc").into());
        }
        let before = text(shell, "GIT_CONFIG_COUNT").and_then(|count| count.parse::<u16>().ok());
        let mut count = usize::from(before.unwrap_or(0));
        for (key, value) in self.git {
            shell.env.insert(format!("GIT_CONFIG_KEY_{count}").into(), key.into());
            shell.env.insert(format!("GIT_CONFIG_VALUE_{count}").into(), value.into());
            count += 1;
        }
        shell.env.insert("GIT_CONFIG_COUNT".into(), count.to_string().into());
        Ok(())
    }
}
