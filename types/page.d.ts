// The parts of ComfyUI's page that js/ uses, and what nodes/routes.py answers.

interface Widget {
  name: string;
  value: any;
  options: object;
  serialize?: boolean;
}

interface GraphNode {
  id: number | string;
  type: string;
  graph?: Graph;
  size: [number, number];
  inputs: { name: string; link: number | null }[];
  widgets?: Widget[];
  onExecuted?: (output: any) => void;
  getInputNode(slot: number): GraphNode | null;
  addDOMWidget(name: string, type: string, element: HTMLElement, options: object): Widget;
  addCustomWidget(widget: Widget): Widget;
  setSize(size: [number, number]): void;
}

interface Graph {
  nodes: GraphNode[];
}

declare module "*/scripts/app.js" {
  export const app: {
    canvas?: { graph?: Graph; processMouseWheel(event: WheelEvent): void };
    rootGraph: Graph;
    nodeOutputs?: Record<string, any>;
    extensionManager: { workflow?: { activeWorkflow?: { changeTracker?: { captureCanvasState?(): void } } } };
    registerExtension(extension: object): void;
  };
}

declare module "*/scripts/api.js" {
  export const api: {
    apiURL(route: string): string;
    fetchApi(route: string, options?: RequestInit): Promise<Response>;
  };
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
  problem?: string;
}

interface Finding {
  field: string;
  message: string;
}

interface Review {
  caption: string;
  findings: Finding[];
  kinds: string[];
  checked: boolean;
}

interface Inspection {
  colors: { color: string; many: boolean }[];
  shape: string | null;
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
