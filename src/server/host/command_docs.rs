//! `COMMAND DOCS` and key specs, from a command's line of syntax.
//!
//! In that line `WORD` is a keyword and `name` a value: a key if it is `key`, `destination` or
//! `source`, an integer as `name:int` and a number as `name:num`. `[ ]` marks what is optional,
//! `( )` a group, `|` alternatives, and `...` what may be repeated.

use std::ffi::{CStr, CString, c_char, c_int};
use std::iter::Peekable;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use redis_module::raw::{
    self, RedisModuleCommand, RedisModuleCommandArg as RawArg,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_BLOCK as BLOCK,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_DOUBLE as DOUBLE,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_INTEGER as INTEGER,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_KEY as KEY,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_ONEOF as ONE_OF,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_PURE_TOKEN as KEYWORD,
    RedisModuleCommandArgType_REDISMODULE_ARG_TYPE_STRING as STRING, RedisModuleCommandInfo,
    RedisModuleCommandInfoVersion, RedisModuleCommandKeySpec as KeySpec,
};

use super::command::{READ_KEY, WRITE_KEY};
use super::{Command, c_string};

/// One command tip in two spellings. The proposal for it has the hyphen, and Redis's own modules
/// use the underscore.
const DONT_CACHE: &CStr = c"dont-cache dont_cache";

#[derive(Default)]
struct Argument {
    name: String,
    kind: raw::RedisModuleCommandArgType,
    keyword: Option<String>,
    flags: u32,
    parts: Vec<Argument>,
}

/// Reads up to and including the bracket that closes the current group.
fn parse_group<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Vec<Argument> {
    let mut choices = Vec::new();
    let mut sequence = Vec::<Argument>::new();
    while let Some(token) = tokens.next().filter(|token| !matches!(*token, "]" | ")")) {
        let mut argument = match token {
            "|" => {
                choices.push(grouped(std::mem::take(&mut sequence), BLOCK));
                continue;
            }
            "[" | "(" => grouped(parse_group(tokens), BLOCK),
            _ if is_keyword(token) => {
                let value = tokens.next_if(|next| next.starts_with(char::is_lowercase));
                let bare = Argument { name: token.to_lowercase(), kind: KEYWORD, ..<_>::default() };
                Argument { keyword: Some(token.into()), ..value.map_or(bare, value_named) }
            }
            _ => value_named(token),
        };
        if token == "[" {
            argument.flags |= raw::REDISMODULE_CMD_ARG_OPTIONAL;
        }
        if tokens.next_if_eq(&"...").is_some() {
            argument.flags |= raw::REDISMODULE_CMD_ARG_MULTIPLE;
        }
        sequence.push(argument);
    }
    if choices.is_empty() {
        return sequence;
    }
    choices.push(grouped(sequence, BLOCK));
    vec![grouped(choices, ONE_OF)]
}

fn is_keyword(token: &str) -> bool {
    token.starts_with(char::is_uppercase)
}

fn value_named(token: &str) -> Argument {
    let (name, kind) = match token.split_once(':') {
        Some((name, "int")) => (name, INTEGER),
        Some((name, _)) => (name, DOUBLE),
        None if matches!(token, "key" | "destination" | "source") => (token, KEY),
        None => (token, STRING),
    };
    Argument { name: name.into(), kind, ..<_>::default() }
}

fn grouped(mut parts: Vec<Argument>, kind: raw::RedisModuleCommandArgType) -> Argument {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let name = parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>().join("-");
    Argument { name, kind, parts, ..<_>::default() }
}

/// Keeps alive what the raw description points to.
#[derive(Default)]
struct Storage {
    texts: Vec<CString>,
    lists: Vec<Vec<RawArg>>,
}

impl Storage {
    fn text(&mut self, text: &str) -> *const c_char {
        self.texts.push(c_string(text));
        self.texts.last().map_or(null(), |text| text.as_ptr())
    }

    fn list(&mut self, arguments: &[Argument]) -> *mut RawArg {
        if arguments.is_empty() {
            return null_mut();
        }
        // SAFETY: all fields are pointers and integers. A zeroed element ends the list.
        let blank: RawArg = unsafe { zeroed() };
        let raw_argument = |argument: &Argument| RawArg {
            name: self.text(&argument.name),
            type_: argument.kind,
            key_spec_index: if argument.kind == KEY {
                (argument.name == "source").into()
            } else {
                -1
            },
            token: argument.keyword.as_ref().map_or(null(), |keyword| self.text(keyword)),
            flags: argument.flags as c_int,
            subargs: self.list(&argument.parts),
            ..blank
        };
        let list = arguments.iter().map(raw_argument).chain([blank]).collect();
        self.lists.push(list);
        self.lists.last_mut().map_or(null_mut(), Vec::as_mut_ptr)
    }
}

/// Ends with a zeroed element.
fn key_specs(command: &Command) -> [KeySpec; 3] {
    // SAFETY: all fields are pointers and integers.
    let mut specs: [KeySpec; 3] = unsafe { zeroed() };
    let [key, sources, _] = &mut specs;
    key.flags = if command.writes { WRITE_KEY } else { READ_KEY }.into();
    key.begin_search_type = raw::RedisModuleKeySpecBeginSearchType_REDISMODULE_KSPEC_BS_INDEX;
    key.bs.index.pos = 1;
    if command.has_sources {
        sources.flags = READ_KEY.into();
        sources.begin_search_type = key.begin_search_type;
        sources.bs.index.pos = 2;
        sources.find_keys_type = raw::RedisModuleKeySpecFindKeysType_REDISMODULE_KSPEC_FK_KEYNUM;
        sources.fk.keynum.firstkey = 1;
        sources.fk.keynum.keystep = 1;
    }
    specs
}

/// # Safety
/// The module is loading, on a server that gave `handle` for this command.
pub(super) unsafe fn describe(handle: *mut RedisModuleCommand, command: &Command) -> c_int {
    let marks = ["[", "]", "(", ")", "|", "..."];
    let spaced = marks
        .iter()
        .fold(command.syntax.to_owned(), |line, mark| line.replace(mark, &format!(" {mark} ")));
    let arguments = parse_group(&mut spaced.split_whitespace().skip(1).peekable());
    let mut storage = Storage::default();
    let mut key_specs = key_specs(command);
    let version = RedisModuleCommandInfoVersion {
        version: 1,
        sizeof_historyentry: size_of::<raw::RedisModuleCommandHistoryEntry>(),
        sizeof_keyspec: size_of::<KeySpec>(),
        sizeof_arg: size_of::<RawArg>(),
    };
    let info = RedisModuleCommandInfo {
        version: &version,
        summary: storage.text(command.summary),
        complexity: storage.text(command.complexity),
        since: storage.text(command.since),
        history: null_mut(),
        tips: if command.cacheable { null() } else { DONT_CACHE.as_ptr() },
        arity: command.arity,
        key_specs: key_specs.as_mut_ptr(),
        args: storage.list(&arguments),
    };
    // SAFETY: a server that has command handles has this call, which copies all that it is given.
    unsafe { api!(RedisModule_SetCommandInfo)(handle, &info) }
}
