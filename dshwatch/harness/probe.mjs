// A harness plugin, mounted by dshwatch in a scratch home. It reports what this harness knows, and whether it
// loads each of the copied logs. It starts no agent, so no model, tool or hook is ever called.
import { copyFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs'
import { dirname } from 'node:path'
import { isDeepStrictEqual } from 'node:util'

export const inject = ['agents', 'agentLoop', 'loader', 'sessionPersistence', 'sessionProjections', 'sessions']

const request = JSON.parse(readFileSync(process.env.DSHWATCH_REQUEST, 'utf8'))

// A migrated log is published only if each reply equals what its stream replays to.
function replayStreams(llm, events) {
  for (const { type, seq, data } of events) {
    if (type !== 'assistant/message' && type !== 'assistant/attempt') continue
    const chunks = llm.expandAssistantStream(data.stream)
    const replay = new llm.BlockAssembler()
    for (const { chunk } of chunks) replay.push(chunk)
    if (type === 'assistant/attempt' || chunks.length === 0) continue
    const content = data.interrupted === true ? replay.interruptedBlocks() : replay.blocks()
    const recorded = [data.message.content, data.usage, data.message.source.replayState]
    if (!isDeepStrictEqual([content, replay.usage, replay.replayState], recorded)) {
      throw new Error(`assistant/message ${seq} disagrees with its embedded stream`)
    }
  }
}

// The ordinary way to write, since some builds lack the worker that publishes a migration.
async function storeAnew(store, header, inheritedEventCount, events, target) {
  const { path } = store.locate(header)
  rmSync(dirname(path), { recursive: true })
  const handle = await store.create(header, { inheritedEventCount })
  await handle.append(events)
  await handle.flush()
  await handle.close()
  copyFileSync(path, target)
}

async function load(ctx, { id, format, migrated }, current) {
  const store = ctx.sessionPersistence
  if (!store.open) {
    const prepared = await store.prepare(id) // releases that write v0
    ctx.sessionProjections.checkpoint(prepared.session)
    return prepared[Symbol.dispose]()
  }
  const handle = await store.open(id, 'read')
  const { events, eventState } = await handle.read().finally(() => handle.close())
  if (format < current) replayStreams(await ctx.loader.import('@deepseek-ai/dsh-llm'), events)
  const { header: meta, inheritedEventCount } = handle
  if (migrated) return storeAnew(store, meta, inheritedEventCount, events, migrated)
  ctx.sessionProjections.checkpoint(ctx.sessions.prepare(id, { seed: events, meta, inheritedEventCount, eventState }))
}

async function answer(ctx) {
  await new Promise((resolve) => setTimeout(resolve, request.logs.length ? 500 : 0)) // the projections mount
  const session = await ctx.loader.import('@deepseek-ai/dsh-session')
  const frozen = await ctx.loader.import('@deepseek-ai/dsh-session-format-v0-to-v1').catch(() => ({}))
  const inventory = Object.entries(frozen.RELEASED_V0_EVENT_DISPOSITIONS ?? {})
  const format = session.SESSION_FORMAT_VERSION
  const refusals = []
  for (const log of request.logs) {
    for (const [copy, place] of log.files) {
      mkdirSync(dirname(place), { recursive: true })
      copyFileSync(copy, place)
    }
    refusals.push(await load(ctx, log, format).then(() => '', (error) => String(error?.message ?? error)))
    for (const [, place] of log.files) rmSync(dirname(dirname(place)), { recursive: true, force: true, maxRetries: 10 })
  }
  return {
    format,
    types: [...(session.KNOWN_SESSION_EVENT_TYPES ?? [])],
    inventory: Object.fromEntries(inventory.map(([type, row]) => [type, [...row.required, ...row.optional]])),
    refusals,
  }
}

export function apply(ctx) {
  answer(ctx)
    .catch((error) => ({ failure: String(error) }))
    .then((result) => {
      writeFileSync(`${request.answer}.part`, JSON.stringify(result))
      renameSync(`${request.answer}.part`, request.answer)
    })
}
