// The parts of ComfyUI's page that js/ uses, what our scripts share, and what nodes/web/routes.py answers.

interface Widget {
  name: string;
  value: any;
  options: { values?: unknown };
  serialize?: boolean;
  callback?(value: unknown): void;
  computeSize?(): [number, number];
  computeLayoutSize?: unknown;
}

interface Input {
  name: string;
  type: string;
  link: number | null;
  pos?: [number, number];
}

interface Link {
  origin_id: number | string;
  origin_slot: number;
  target_id: number | string;
  target_slot: number;
}

interface GraphNode {
  id: number | string;
  type: string;
  mode: number;
  graph?: Graph;
  subgraph?: Subgraph;
  isVirtualNode?: boolean;
  size: [number, number];
  flags: { collapsed?: boolean };
  properties: Fields;
  inputs: Input[];
  outputs: { type: string }[];
  widgets?: Widget[];
  previewMediaType?: string;
  imgs?: unknown[];
  hideOutputImages?: boolean;
  onDrawBackground?(): void;
  onDragOver?(event: DragEvent): boolean;
  onDragDrop?(event: DragEvent): boolean;
  pasteFile?(file: File): void;
  getInputLink(slot: number): Link | null;
  getWidgetFromSlot(input: Input): Widget | undefined;
  addDOMWidget(name: string, type: string, element: HTMLElement, options: object): Widget;
  removeWidget(widget: Widget): void;
  setSize(size: [number, number]): void;
}

interface Graph {
  id: string;
  nodes: GraphNode[];
  getLink(id: number): Link | undefined;
  getNodeById(id: number | string): GraphNode | null;
  setDirtyCanvas(front: boolean, back: boolean): void;
}

interface Subgraph extends Graph {
  inputNode: { slots: { getLinks(): Link[] }[] };
  outputNode: { slots: { getLinks(): Link[] }[] };
}

/** A tab. */
interface Workflow {
  activeState?: { id?: string };
  changeTracker?: { captureCanvasState?(): void; constructor: { isLoadingGraph?: boolean } };
}

interface QueueAnswer {
  prompt_id?: string;
  node_errors?: Record<
    string,
    { errors: { type: string; message: string; details: string; extra_info?: { input_name?: string } }[] }
  >;
}

declare module "*/scripts/app.js" {
  export const app: {
    canvas?: {
      graph?: Graph;
      canvas: HTMLCanvasElement;
      processMouseWheel(event: WheelEvent): void;
      setDirty(front: boolean, back: boolean): void;
    };
    rootGraph: Graph;
    extensionManager: {
      workflow?: { activeWorkflow?: Workflow; openWorkflows: Workflow[] };
      toast: { add(message: { severity: string; summary: string; detail: string }): void };
    };
    registerExtension(extension: object): void;
    queuePrompt(...request: unknown[]): Promise<boolean>;
  };
}

declare module "*/scripts/api.js" {
  export const api: {
    apiURL(route: string): string;
    fetchApi(route: string, options?: RequestInit): Promise<Response>;
    getServerFeature<Value>(name: string, otherwise: Value): Value;
    queuePrompt(...request: unknown[]): Promise<QueueAnswer>;
    addEventListener(name: string, listener: (event: CustomEvent) => void): void;
    dispatchCustomEvent(name: string, detail: any): boolean;
  };
}

/** A node, and the subgraphs' nodes that it is inside, outermost first. */
interface Place {
  node: GraphNode;
  hosts: GraphNode[];
}

/** Where an input comes from: a widget, or a node's output. An unconnected socket has neither. */
interface Supply {
  widget?: Widget;
  source?: Place;
  slot?: number;
}

/** An input inside a subgraph that the subgraph's node shows. */
interface Promoted {
  place: Place;
  name: string;
}

/** Nodes by execution id. An input is a value, or the id and the slot of its source. */
type Upstream = Record<string, { type: string; inputs: any[] }>;

interface Run {
  workflow: Workflow;
  /** By execution id: its `Upstream` as JSON, and the key of the blockout that it inspects. */
  nodes: Map<string, { type: string; upstream?: string; clip?: Promise<string> }>;
}

type Level = "error" | "warning" | "activity" | "note";
type Message = [Level, string];

interface Activity {
  phase: string;
  window: number;
  windows: number;
  seconds_left: number | null;
}

interface NodeResult {
  type: string;
  upstream?: string;
  messages: Message[];
  activity?: Activity;
  error?: string;
  output?: Record<string, any>;
}

interface Upload {
  name: string;
  /** The node's file when the upload began. */
  earlier?: string;
  saved?: string;
  error?: string;
}

/** The stamps and the token are there so that a panel that watches this sees them change. */
interface ClipState {
  clip: Clip | null;
  stamps: unknown[] | undefined;
  token: string | undefined;
}

/** How an editor reaches the spec that it edits. */
interface SpecBinding {
  /** The node that shows the editor. */
  node: GraphNode;
  example: string;
  /** Undefined while another node supplies the spec. */
  read(): string | undefined;
  write(text: string): void;
  caption(): Place | undefined;
}

interface SpecContext {
  /** Undefined where another node supplies it. */
  style: string | undefined;
  cuts: string | undefined;
  blockout: ClipState | undefined;
}

/** A spec, or one of its subjects, as the user wrote it. */
type Fields = Record<string, any>;

/** Load Blockout's inputs, or the token that a run gave. */
type Clip = Record<string, unknown> | string;

interface Choices {
  colors: Record<string, [number, number, number]>;
  shapes: string[];
  kinds: string[];
  styles: Record<string, { look: string; group: string }>;
  recording_endings: string[];
  problem?: string;
}

interface Finding {
  field: string;
  message: string;
  is_note?: boolean;
}

interface Review {
  caption: string;
  findings: Finding[];
  kinds: string[];
  checked: boolean;
  shots: PageShot[];
}

interface PageShot {
  first: number;
  stop: number;
  /** Its place among the spec's `shots`. */
  entry: number | null;
  colors: string[];
}

interface FormActions {
  edited(): void;
  saveFrame(frame: number): void;
  /** Go back from a shot to the spec. */
  leave(): void;
}

interface Inspection {
  colors: { color: string; many: boolean }[];
  shape: string | null;
  cuts: number[];
  spec: Fields;
}

interface Plan {
  summary: string;
  windows: number;
  window: number;
  one_pass: boolean;
  warnings: string[];
  thumbnails: { frame: number; url: string }[];
}

interface Comparison {
  file: Record<string, string>;
  frames: number;
  width: number;
  height: number;
  psnr: number;
  ssim: number;
  proxy_psnr: number | null;
  proxy_ssim: number | null;
}

/** x, y, width and height, in the recording's pixels. */
type Region = [number, number, number, number];

/** A point, or a box, in the recording's pixels. */
interface Spot {
  x: number;
  y: number;
  width?: number;
  height?: number;
}

interface Point extends Spot {
  time: number;
  candidate?: number;
}

interface ConformPlan {
  crop: Region | null;
  hide: Region[];
  erase: Point[];
  proxies: ({ color: string; shape: string; segment: string } & Record<"picks" | "add" | "subtract" | "exclude", Point[]>)[];
}

interface Doubt {
  message: string;
  seconds: number | null;
  during: [number, number] | null;
}

interface Candidate {
  number: number;
  noun: string;
  use: string;
  view: Point;
}

interface ConformPicture {
  url: string;
  span: Region;
}

interface ConformView {
  frames: number;
  plan: ConformPlan;
  doubts: Doubt[];
  warnings: string[];
  candidates: Candidate[];
  before: ConformPicture;
  after: ConformPicture;
}
