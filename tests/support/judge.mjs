// A harness plugin for tests: resumes each session as a user would, and perhaps runs one more turn.
import { appendFileSync, cpSync, readFileSync, rmSync } from 'node:fs'
import { dirname } from 'node:path'
import { isDeepStrictEqual } from 'node:util'

export const inject = ['agents', 'sessionPersistence', 'llm', 'loader']

const request = JSON.parse(readFileSync(process.env.JUDGE_REQUEST, 'utf8'))
const agentOptions = { provider: 'deepseek-official', model: 'deepseek-v4-flash' }
const answer = (row) => appendFileSync(request.answers, JSON.stringify(row) + '\n')
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

async function load(ctx, id) {
  const handle = await ctx.sessionPersistence.open(id, 'read')
  const { events } = await handle.read()
  await handle.close()
  return { events, header: handle.header, inheritedEventCount: handle.inheritedEventCount }
}

// The PyPI builds lack the worker that checks and publishes a migrated log, so do both in its place.
async function publish(ctx, id) {
  const llm = await ctx.loader.import('@deepseek-ai/dsh-llm')
  const { events, header, inheritedEventCount } = await load(ctx, id)
  for (const { type, data } of events) {
    if (type !== 'assistant/message' && type !== 'assistant/attempt') continue
    const replay = new llm.BlockAssembler()
    let chunks
    try {
      chunks = llm.expandAssistantStream(data.stream)
      for (const { chunk } of chunks) replay.push(chunk)
    } catch {
      throw new Error(`${type} has an invalid embedded stream`)
    }
    if (type === 'assistant/attempt' || !chunks.length) continue
    const pairs = {
      content: [data.interrupted === true ? replay.interruptedBlocks() : replay.blocks(), data.message.content],
      usage: [replay.usage, data.usage],
      'replay state': [replay.replayState, data.message.source.replayState],
    }
    const part = Object.keys(pairs).find((name) => !isDeepStrictEqual(...pairs[name]))
    if (part) throw new Error(`${part} disagrees with its embedded stream`)
  }
  rmSync(dirname(ctx.sessionPersistence.locate(header).path), { recursive: true })
  const handle = await ctx.sessionPersistence.create(header, { inheritedEventCount })
  await handle.append(events)
  await handle.flush()
  await handle.close()
}

async function resume(ctx, id) {
  const open = () => ctx.agents.resume({ resumeSessionId: id, agentOptions })
  return open().catch((error) => {
    if (!String(error?.message).includes('worker.cjs')) throw error
    return publish(ctx, id).then(open)
  })
}

// One event that the search cannot read fails every search. Older releases keep their events in a list.
async function search(ctx, session) {
  const { extractSessionEventText } = await ctx.loader.import('@deepseek-ai/dsh-session-query')
  try {
    for (const event of session.snapshotEvents?.() ?? session.events) extractSessionEventText(event)
  } catch (error) {
    throw new Error(`search: ${error.message}`)
  }
}

async function judge(ctx, id) {
  if (request.mode === 'read') return load(ctx, id).then(() => ({}))
  const handle = await resume(ctx, id)
  const { agent } = handle
  let reason
  const off = ctx.on('session/event', (session, event) => {
    if (session === agent.session && event.type === 'turn/end') reason = event.data.reason
  })
  try {
    const marks = JSON.stringify(agent.session.deriveMessages()).match(/KEEP-[a-z0-9-]+/g) ?? []
    const title = ctx.get('sessionProjections').stateOf(agent.session, 'title')
    if (request.mode === 'continue') {
      agent.followup({ id: 'next', role: 'user', content: [{ type: 'text', text: 'carry on' }], source: { kind: 'user' } })
      await agent.whenIdle()
      if (reason?.kind !== 'completed') throw new Error(`next turn: ${reason?.error?.message ?? reason?.kind}`)
    }
    await search(ctx, agent.session)
    return { marks, title }
  } finally {
    off()
    await handle.dispose().catch(() => {})
  }
}

async function run(ctx) {
  while (!ctx.llm.listProviders().some(({ id }) => id === agentOptions.provider)) await pause(50)
  await pause(500) // the remaining plugins mount
  for (let n = 0; request.workspaces && !ctx.get('workspaceRegistry') && n < 200; n++) await pause(50)
  const listed = await ctx.sessionPersistence.list().then((all) => all.map((one) => (one.header ?? one).id), String)
  answer({ listed, workspaces: ctx.get('workspaceRegistry')?.list().map((one) => [...one.sessionIds]) })
  for (const id of request.ids) {
    const [waiting, place] = request.moves[id] ?? []
    if (place) cpSync(waiting, place, { recursive: true })
    const started = performance.now()
    const verdict = await judge(ctx, id).catch((error) => ({ error: String(error) }))
    answer({ id, ...verdict, seconds: (performance.now() - started) / 1000 })
    if (place) rmSync(place, { recursive: true, force: true })
  }
}

export function apply(ctx) {
  run(ctx).catch((error) => answer({ failure: String(error) })).then(() => answer({ done: true }))
}
