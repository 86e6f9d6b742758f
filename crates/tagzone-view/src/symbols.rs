//! Turns return addresses into frames of source code, from an ELF file.

use std::ops::Range;
use std::path::Path;

use addr2line::Loader;
use anyhow::{Context, Result, anyhow};
use object::{Architecture, Object, ObjectSection, ReadCache, SectionKind};

#[derive(Clone)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub struct Symbols {
    loader: Loader,
    architecture: Architecture,
    code: Vec<Range<u64>>,
    pub pointer_bits: u64,
}

impl Symbols {
    /// Fails if the file cannot be read or is not ELF.
    pub fn open(path: &Path) -> Result<Self> {
        Self::load(path).with_context(|| format!("cannot read {} as an ELF file", path.display()))
    }

    fn load(path: &Path) -> Result<Self> {
        let cache = ReadCache::new(std::fs::File::open(path)?);
        let file = object::File::parse(&cache)?;
        // A separate debug file keeps the code sections' addresses but not their kind.
        let code = file
            .sections()
            .filter(|section| section.kind() == SectionKind::Text || section.name() == Ok(".text"))
            .map(|section| section.address()..section.address().saturating_add(section.size()));
        Ok(Self {
            loader: Loader::new(path).map_err(|error| anyhow!("{error}"))?,
            architecture: file.architecture(),
            code: code.collect(),
            pointer_bits: if file.is_64() { 64 } else { 32 },
        })
    }

    /// The frames at a return address, inlined ones first. Empty if the file does not know the address.
    pub fn frames(&self, return_address: u64) -> Result<Vec<Frame>> {
        let call = self.call_address(return_address);
        let mut frames = Vec::new();
        if !self.code.iter().any(|code| code.contains(&call)) {
            return Ok(frames);
        }
        let mut found = self
            .loader
            .find_frames(call)
            .map_err(|error| anyhow!("{error}"))?;
        while let Some(frame) = found.next()? {
            let function = frame
                .function
                .as_ref()
                .map(|name| name.demangle())
                .transpose()?;
            let location = frame.location.as_ref();
            frames.push(Frame {
                function: function.map(Into::into),
                file: location.and_then(|at| at.file).map(Into::into),
                line: location.and_then(|at| at.line),
            });
        }
        // The symbol table has the outermost function's full path, even where debug info is thin or absent.
        if let Some(symbol) = self.loader.find_symbol(call) {
            let name = addr2line::demangle_auto(symbol.into(), None).into_owned();
            match frames.last_mut() {
                None => frames.push(Frame {
                    function: Some(name),
                    file: None,
                    line: None,
                }),
                Some(outer) if outer.function.is_none() => outer.function = Some(name),
                Some(Frame {
                    function: Some(bare),
                    ..
                }) if !bare.contains("::") && name.contains("::") => {
                    *bare = name;
                }
                Some(_) => {}
            }
        }
        Ok(frames)
    }

    /// An address inside the instruction that made the call.
    fn call_address(&self, return_address: u64) -> u64 {
        match self.architecture {
            Architecture::Sparc | Architecture::Sparc32Plus | Architecture::Sparc64 => {
                return_address
            }
            // The delay slot lies between, and often belongs to another line.
            Architecture::Mips | Architecture::Mips64 => return_address.wrapping_sub(8),
            Architecture::Arm => (return_address & !1).wrapping_sub(1),
            _ => return_address.wrapping_sub(1),
        }
    }
}
